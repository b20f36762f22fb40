import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import is_undirected, to_undirected

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods import gsr
from s3gcl_plugin.methods.gsr import GSR, GSROptions
from s3gcl_plugin.methods.gsr.refinement import Refinement


def to_pair_set(edge_index):
    return {(min(u, v), max(u, v)) for u, v in edge_index.T.tolist()}


@pytest.mark.parametrize("selection", ["per_node", "global"])
def test_the_ratios_set_the_counts(data, refine, selection):
    refined = refine(data, selection=selection)
    before = to_pair_set(data.edge_index)
    after = to_pair_set(refined.edge_index)
    assert len(after - before) == round(0.5 * len(before))
    assert len(before - after) == round(0.2 * len(before))
    assert refined.num_edges == 2 * len(after) and is_undirected(refined.edge_index)


@pytest.mark.parametrize(
    "views",
    [
        {},
        {"fixed_views": (), "start": "random", "steps": 30, "lr": 0.01},
        {"views": (), "fixed_views": ("lsa",)},
    ],
    ids=["all", "published", "graph-free"],
)
def test_planted_noise_is_removed_faster_than_true_edges(views):
    data = sample_csbm(CSBMOptions(num_nodes=400, num_features=50, homophily=1, degree=10, mu=60))
    torch.manual_seed(0)
    endpoints = [nodes[torch.randint(200, (300,))] for nodes in data.y.argsort().chunk(2)]
    true_edges = to_pair_set(data.edge_index)
    noise = to_pair_set(torch.stack(endpoints))
    data.edge_index = to_undirected(torch.cat([data.edge_index, torch.stack(endpoints)], 1))
    kept = to_pair_set(GSR(GSROptions(add_ratio=0, remove_ratio=0.15, **views))(data).edge_index)
    assert len(noise - kept) / len(noise) > 2 * len(true_edges - kept) / len(true_edges)


def test_ratios_of_zero_return_the_graph_unchanged(refine):
    edge_index = torch.tensor([[2, 0, 0, 1, 1], [0, 1, 1, 1, 0]])  # unsorted, repeated and looped
    data = Data(x=torch.eye(3), edge_index=edge_index, edge_weight=torch.arange(5.0))
    refined = refine(data, add_ratio=0, remove_ratio=0)
    torch.testing.assert_close(refined.to_dict(), data.to_dict(), atol=0, rtol=0)


def test_with_a_ratio_labels_have_no_effect(data, refine):
    relabeled = Data(x=data.x, edge_index=data.edge_index, y=data.y.roll(1), train_mask=data.y > 0)
    unlabeled = Data(x=data.x, edge_index=data.edge_index)
    first, *others = (refine(graph, finetune=True) for graph in (data, relabeled, unlabeled))
    assert not first.edge_index.equal(data.edge_index)
    for other in others:
        assert other.edge_index.equal(first.edge_index)
        assert other.gsr_encoder_weight.equal(first.gsr_encoder_weight)


def test_the_input_is_unchanged_and_attributes_follow_their_edges(data, refine):
    data.edge_weight = 1.0 + data.edge_index.sum(0)
    data.edge_attr = data.edge_index.T + 1
    data.train_mask = data.y > 0
    data.name = "toy"
    original = data.clone()
    refined = refine(data)
    for key in set(original.keys()) - {"name"}:
        assert data[key].equal(original[key])
    assert refined.train_mask is data.train_mask and refined.x is data.x and refined.name == "toy"

    input_pairs = to_pair_set(data.edge_index)
    is_kept = torch.tensor(
        [tuple(sorted(edge)) in input_pairs for edge in refined.edge_index.T.tolist()]
    )
    assert refined.edge_attr[is_kept].equal(refined.edge_index.T[is_kept] + 1)
    assert refined.edge_weight[is_kept].equal(1.0 + refined.edge_index.sum(0)[is_kept])
    assert (refined.edge_attr[~is_kept] == 0).all()
    assert refined.edge_weight[~is_kept].unique().tolist() == [data.edge_weight.median()]


@pytest.mark.parametrize("input_weight", [None, 2])
def test_added_weight_scales_the_added_edges(data, refine, input_weight):
    assert refine(data).edge_weight is None
    if input_weight:
        data.edge_weight = torch.full((data.num_edges,), input_weight)
    weights = refine(data, added_weight=0.25, remove_ratio=0).edge_weight / (input_weight or 1)
    assert weights.tolist() == [1] * data.num_edges + [0.25] * (data.num_edges // 2)


def test_edge_weights_affect_the_refinement(data, refine):
    plain = refine(data)
    data.edge_weight = (data.edge_index.sum(0) % 3) * 5.0
    assert to_pair_set(refine(data).edge_index) != to_pair_set(plain.edge_index)


def test_the_result_depends_on_the_seed_option_and_not_on_the_global_generator(data, refine):
    torch.manual_seed(1)
    state = torch.get_rng_state()
    first = refine(data)
    assert torch.get_rng_state().equal(state)
    torch.manual_seed(2)
    with torch.no_grad():
        assert refine(data).edge_index.equal(first.edge_index)
    assert not refine(data, seed=1).edge_index.equal(first.edge_index)


def test_scores_are_the_weighted_min_max_cosines(data):
    torch.manual_seed(0)
    rows = {"a": torch.rand(80, 3), "b": torch.randn(80, 4)}
    options = GSROptions(views=(), fixed_views=("a", "b"), view_weights=(3, 1))
    views = {name: lambda graph, z=z: z for name, z in rows.items()}
    scores = Refinement(data, options, views).score_pairs(data.edge_index)
    cosines = [torch.cosine_similarity(z[:, None], z, 2) for z in rows.values()]
    a, b = ((cos - cos.min()) / (cos.max() - cos.min()) for cos in cosines)
    torch.testing.assert_close(scores, (0.75 * a + 0.25 * b)[tuple(data.edge_index)])


def test_a_custom_view_can_be_pre_trained_or_fixed(data, refine):
    views = {"classes": lambda graph: torch.eye(2)[data.y]}
    for options in (
        {"views": ("classes",), "fixed_views": ()},
        {"views": (), "fixed_views": ("classes",)},
    ):
        added = to_pair_set(refine(data, views, **options).edge_index) - to_pair_set(
            data.edge_index
        )
        assert sum(data.y[u] == data.y[v] for u, v in added) > 0.9 * len(added)
    with pytest.raises(InputError, match=r"'short' must give a row .* 80 nodes.*\[3, 3\]"):
        refine(data, {"short": lambda graph: torch.eye(3)}, fixed_views=("short",))


@pytest.mark.parametrize(
    "x", [torch.zeros(4, 3), torch.ones(4, 1), torch.eye(4).long(), torch.eye(4, 50).to_sparse()]
)
def test_tiny_graphs_and_degenerate_features_are_refined(x):
    data = Data(x=x, edge_index=torch.tensor([[0], [1]]))
    assert GSR()(data).edge_index.equal(data.edge_index)
    assert len(to_pair_set(GSR(GSROptions(add_ratio=5, steps=2))(data).edge_index)) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"add_ratio": 100}, r"gsr.add_ratio 100 asks for .* new edges, but only"),
        ({"add_ratio": -0.5}, "gsr.add_ratio must be at least 0"),
        ({"add_ratio": float("nan")}, "gsr.add_ratio must be"),
        ({"remove_ratio": 1.5}, "gsr.remove_ratio must be at least 0 and at most 1"),
        ({"view_weights": (1, 1)}, "one weight for each"),
        ({"view_weights": (0, 0, 0, 0)}, "at least one view"),
        ({"views": (), "fixed_views": ()}, "needs a view"),
        ({"views": ("deepwalks",)}, "Did you mean 'deepwalk'"),
        ({"views": ("deepwalk",), "finetune": True}, "needs 'features'"),
        ({"lr": 1e30, "similarity": "dot"}, "diverged"),
    ],
)
def test_invalid_options_are_rejected(data, refine, options, message):
    with pytest.raises(InputError, match=message):
        refine(data, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": torch.empty(2, 0, dtype=torch.long)}, "no edges"),
        ({"edge_index": torch.tensor([[1], [1]])}, "no edges"),
        ({"edge_index": None}, "no edges"),
        ({"edge_index": torch.tensor([[0], [3]])}, "contains node 3"),
        ({"edge_index": torch.tensor([[0, 1], [1, 2], [0, 2]])}, r"shape \[2, edges\]"),
        ({"edge_name": ["a"]}, "only tensors"),
        ({"x": None}, "needs features"),
        ({"x": torch.tensor([[0], [torch.nan], [1]])}, "Feature 0 of node 1 is nan"),
        ({"x": torch.tensor([[0], [1], [-torch.inf]])}, "Feature 0 of node 2 is -inf"),
        ({"edge_weight": torch.tensor([-1.0])}, "edge_weight"),
        ({"edge_weight": torch.ones(2)}, "edge_weight"),
    ],
)
def test_invalid_graphs_are_rejected(change, message):
    with pytest.raises(InputError, match=message):
        GSR()(Data(**{"x": torch.eye(3), "edge_index": torch.tensor([[0], [1]])} | change))


def test_inference_mode_gives_the_same_edges(data, refine):
    expected = refine(data, scaling="none").edge_index
    with torch.inference_mode():
        assert refine(data.clone(), scaling="none").edge_index.equal(expected)


def test_labeled_pairs_are_not_edited(data, refine):
    data.edge_label_index, data.edge_label = data.edge_index.flip(1), torch.ones(data.num_edges)
    refined = refine(data)
    assert refined.edge_label_index.equal(data.edge_label_index)
    assert refined.edge_label.equal(data.edge_label)


@pytest.mark.parametrize("added_weight", [1, 0.5])
def test_refine_graph_matches_the_transform(data, added_weight):
    options = GSROptions(steps=2, add_ratio=0.3, remove_ratio=0.2, added_weight=added_weight)
    expected = GSR(options)(data)
    expected = Graph.from_arrays(expected.x, expected.edge_index, expected.edge_weight)
    graph = gsr.refine_graph(Graph.from_arrays(data.x, data.edge_index), options)
    assert graph.edge_index.equal(expected.edge_index)
    torch.testing.assert_close(graph.edge_weight, expected.edge_weight)


def test_keywords_override_the_options_object():
    transform = GSR(GSROptions(add_ratio=0.1, steps=2), add_ratio=0.5)
    assert transform.options == GSROptions(add_ratio=0.5, steps=2)
    assert GSR(add_ratio=-1).options.add_ratio is None
    with pytest.raises(TypeError, match="Did you mean 'add_ratio'"):
        GSR(add_rate=0.5)


def test_a_custom_view_receives_each_edge_once_and_no_labels():
    edge_index = torch.tensor([[2, 0, 1, 1], [0, 1, 0, 1]])
    edge_weight = torch.tensor([3.0, 2, 2, 9])
    data = Data(x=torch.eye(3), edge_index=edge_index, edge_weight=edge_weight, y=torch.arange(3))
    graphs = []

    def record_graph(graph):
        graphs.append(graph)
        return graph.x

    GSR(extra_views={"custom": record_graph}, fixed_views="custom", add_ratio=0)(data)
    (graph,) = graphs
    assert graph.edges.tolist() == [[0, 0], [1, 2]]
    assert graph.weights.tolist() == [2, 3]
    assert graph.num_nodes == 3
    assert not hasattr(graph, "y")
