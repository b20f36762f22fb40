"""Converting and checking the inputs that a method has prepared."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.validation import convert_features, get_edge_index
from s3gcl_plugin.tensors.sparse import SparseMatrix, choose_layout


def convert_attributes(module: nn.Module, convert: Callable[[Tensor], Tensor]) -> None:
    """Apply `convert` to the tensors in the plain attributes of `module`.

    Tuples and dataclasses are copied, never modified, because runs may share them through a
    cache. An object that occurs twice is converted once.
    """
    attributes = dict(vars(module))  # keeps the originals alive, so that their ids stay unique
    converted: dict[int, Any] = {}

    def convert_once(value: Any) -> Any:
        if id(value) not in converted:
            is_tensor = isinstance(value, Tensor) and not isinstance(value, nn.Parameter)
            result = convert(value) if is_tensor else _map_members(value, convert_once)
            converted[id(value)] = result
        return converted[id(value)]

    for name, value in attributes.items():
        vars(module)[name] = convert_once(value)


def cast_attributes(module: nn.Module, dtype: torch.dtype) -> None:
    """Cast the floating-point tensors in the plain attributes of `module` to `dtype`."""
    convert_attributes(module, lambda x: x.to(dtype) if x.is_floating_point() else x)


def _map_members(value: Any, function: Callable[[Any], Any]) -> Any:
    """Map the members of a tuple or dataclass. Return `value` itself if no member changes."""
    if isinstance(value, tuple):
        members = [function(member) for member in value]
        if all(new is old for new, old in zip(members, value, strict=True)):
            return value
        return getattr(value, "_make", tuple)(members)
    if is_dataclass(value) and not isinstance(value, type):
        old = {field.name: getattr(value, field.name) for field in fields(value)}
        new = {name: function(member) for name, member in old.items()}
        changes = {name: member for name, member in new.items() if member is not old[name]}
        return replace(value, **changes) if changes else value
    return value


def extract_graph(graph: Graph) -> Graph:
    """Return the fp32 features and the edges of a `Graph` or a PyG `Data`, and no labels.

    Tensors that need no conversion are shared with `graph`.
    """
    x = convert_features(graph.x)
    if isinstance(x, Tensor):
        x = x.float()
    edge_index = get_edge_index(graph)
    if edge_index is None:
        edge_index = Graph.from_features(x).edge_index
    edge_weight = None if graph.edge_weight is None else graph.edge_weight.float()
    blocks = tuple(getattr(graph, "blocks", ()))
    return Graph(x, edge_index, edge_weight, blocks)


def check_prepared_graph(graph: Graph, prepared: Graph | None) -> None:
    """Raise :class:`InputError` unless `graph` has the features and the edges of `prepared`.

    The device, the dtype and the order of the edges may differ. Contents are compared only if
    the tensors are not the same objects, so a training step neither reads nor copies the graph.
    """
    if prepared is None:
        raise InputError("loss(graph) needs precomputed inputs. Call prepare(graph) first.")
    names = ("x", "edge_index", "edge_weight")
    if all(getattr(graph, name) is getattr(prepared, name) for name in names):
        return
    if not _is_same_graph(extract_graph(graph), prepared):
        raise InputError(
            "The features or edges of graph differ from those that the method was prepared on. "
            "Call prepare(graph) before loss(graph)."
        )


def _is_same_graph(graph: Graph, prepared: Graph) -> bool:
    if graph.x.shape != prepared.x.shape:
        return False
    actual = _list_graph_tensors(graph)
    expected = _list_graph_tensors(prepared)
    if len(actual) != len(expected):
        return False
    return all(left.to(right).equal(right) for left, right in zip(actual, expected, strict=True))


def _list_graph_tensors(graph: Graph) -> list[Tensor]:
    x = choose_layout(graph.x)
    features = [x.pattern.row, x.pattern.col, x.values] if isinstance(x, SparseMatrix) else [x]
    return [graph.edges, graph.weights, *features]
