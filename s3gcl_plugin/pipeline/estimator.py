"""S3GCL as scikit-learn estimators."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.pipeline.ensemble.scores import Scores
from s3gcl_plugin.pipeline.links.neighbors import find_similar_nodes, predict_links
from s3gcl_plugin.pipeline.serving import inference
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.pipeline.serving.onnx import export_onnx
from s3gcl_plugin.pipeline.training_subgraph import TrainingSubgraph
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.parsing.label_arguments import align_labels, load_labels
from s3gcl_plugin.tables.parsing.labels import NO_LABEL
from s3gcl_plugin.tables.reading.arrow_objects import load_argument
from s3gcl_plugin.tables.sources.adjacency import has_adjacency_pattern
from s3gcl_plugin.tables.sources.base import GraphSource, UserGraph
from s3gcl_plugin.tables.sources.python_objects import to_graph_source, to_query_source
from s3gcl_plugin.tables.writing.outputs import build_prediction_table


class GraphEstimator(TransformerMixin, BaseEstimator):
    """The base of :class:`S3GCLEstimator` and :class:`S3GCLRegressor`. See their parameters."""

    _training_subgraph: TrainingSubgraph | None = None

    def __init__(
        self,
        readout: str | None = None,
        config: str | Path = "s3gcl_default",
        settings: Mapping[str, Any] | None = None,
        tables: TableOptions | None = None,
        compare: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.readout = readout
        self.config = config
        self.settings = settings
        self.tables = tables
        self.compare = compare
        self.random_state = random_state

    def fit(self, nodes: Any, y: Any = None, *, edges: Any = None) -> Self:
        """Train the encoder and, if there are labels, fit the stacking ensemble.

        Args:
            nodes: The nodes, or a whole graph, in one of the forms that the class lists.
            y: The labels [N], of which any may be missing. A series is aligned by id. The default
                is the label column of `nodes`, if it has one.
            edges: The edges, unless `nodes` is a whole graph.

        Returns:
            The fitted estimator.
        """
        self._fit_source(nodes, y, edges)
        return self

    def transform(self, nodes: Any, *, edges: Any = None) -> np.ndarray:
        """Return the embeddings [N, D] of `nodes`. Only the `graph` readout needs `edges`."""
        return self._embed_source(self._open_source(nodes, edges))

    def fit_transform(self, nodes: Any, y: Any = None, *, edges: Any = None) -> np.ndarray:
        """Call :meth:`fit`, and return the embeddings [N, D] of the same nodes."""
        source = self._fit_source(nodes, y, edges)
        return self._embed_source(source)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the embedding's columns: `z_0`, `z_1` and so on."""
        model = self._fitted_model
        num_channels = model.readout.get_out_channels(model.encoder.out_channels)
        return np.array([f"z_{index}" for index in range(num_channels)], dtype=object)

    def predict_frame(self, nodes: Any, *, edges: Any = None, labels: Any = None) -> pd.DataFrame:
        """Return the table that `s3gcl predict` writes: the ids, predictions and probabilities."""
        ids, outputs = self._compute_outputs(nodes, edges, labels)
        return build_prediction_table(ids, self._fitted_model.classes or None, outputs).to_pandas()

    def similar(
        self, nodes: Any, *, edges: Any = None, query: Any = None, top: int = 10
    ) -> pd.DataFrame:
        """Find each node's nearest neighbours by the cosine similarity of the embeddings.

        Args:
            nodes: The nodes of the graph, which are the possible targets.
            edges: The edges, if the model needs them.
            query: The source nodes: a list of ids, or nodes in the form of `nodes`, which need not
                be in the graph. The default is all of `nodes`.
            top: The number of targets for each source.

        Returns:
            A frame with the columns `source`, `target` and `score`, best first for each source.
        """
        source = to_query_source(self._open_source(nodes, edges), query)
        with torch.autocast("cpu", enabled=False):
            pair_tables = find_similar_nodes(self._fitted_model, source, top)
            return pa.concat_tables(pair_tables).to_pandas()

    def links(
        self, nodes: Any, *, edges: Any = None, query: Any = None, top: int = 10
    ) -> pd.DataFrame:
        """Predict each node's most probable missing links. See :meth:`similar` for the arguments.

        Returns:
            A frame with the columns `source`, `target` and `score`. Its `attrs["recall"]` has the
            recall@20 on held-out edges, or is `None` if the graph has too few edges.
        """
        source = to_query_source(self._open_source(nodes, edges), query)
        with torch.autocast("cpu", enabled=False):
            pair_tables, recalls = predict_links(self._fitted_model, source, top)
            frame = pa.concat_tables(pair_tables).to_pandas()
        frame.attrs["recall"] = None if recalls is None else recalls._asdict()
        return frame

    @property
    def scores_(self) -> Scores | None:
        """The held-out scores that :meth:`fit` measured, or `None` with too few labels."""
        scores = self._fitted_model.scores
        return None if scores is None else Scores.from_json(scores)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the model to the directory `path`, which the `s3gcl` command reads too."""
        self._fitted_model.save(path, overwrite)

    @staticmethod
    def load(
        path: str | PathLike[str], tables: TableOptions | None = None
    ) -> S3GCLEstimator | S3GCLRegressor:
        """Return a fitted estimator of the saved model: a regressor for a regression target."""
        model = Model.load(path)
        is_regressor = model.target is not None and not model.classes
        estimator_class = S3GCLRegressor if is_regressor else S3GCLEstimator
        return estimator_class(_infer_readout(model), tables=tables)._set_model(model)

    def export(
        self, path: str | PathLike[str], int8: bool = False, overwrite: bool = False
    ) -> None:
        """Write the model as ONNX. This needs the `onnx` extra: `pip install ".[onnx]"` in a clone.

        Args:
            path: The `.onnx` file.
            int8: Whether to quantize the weights and the products to 8 bits.
            overwrite: Whether to replace an existing file.
        """
        if Path(path).exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Give overwrite=True to replace it.")
        export_onnx(self._fitted_model, Path(path), int8)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _fitted_model(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def _table_options(self) -> TableOptions:
        return self.tables or TableOptions()

    @property
    def _fit_options(self) -> TableOptions:
        return self._table_options

    def _check_labels(self, user_graph: UserGraph) -> None:
        """Raise :class:`InputError` if this estimator can't learn the labels of `user_graph`."""

    def _fit_source(self, nodes: Any, y: Any, edges: Any) -> GraphSource:
        """Fit the model, and return the graph, which can be read again even if a stream can't."""
        if edges is None and has_adjacency_pattern(nodes):
            raise InputError(
                "nodes looks like an adjacency matrix. To fit on that graph, call "
                "fit(None, y, edges=adjacency). If it holds features, give edges=[] or their edges."
            )
        loaded_nodes = load_argument(nodes, "nodes")
        source = to_graph_source(loaded_nodes, edges, y, self._fit_options)
        user_graph = source.read()
        self._check_labels(user_graph)
        training_subgraph = TrainingSubgraph.from_fit(source, user_graph, nodes, edges)

        # This import is lazy because a loaded model needs no training code.
        from s3gcl_plugin.pipeline.fitting import fit_graph

        model = fit_graph(user_graph, self.config, self._build_overrides(), self.compare)
        self._set_model(model, loaded_nodes, training_subgraph)
        return source

    def _embed_source(self, source: GraphSource) -> np.ndarray:
        model = self._fitted_model
        rows = slice(None)
        if model.needs_edges:
            source, rows = self._join_training_nodes(source)
        batches = inference.stream_embeddings(model, source)
        return np.concatenate([z for _, z in batches])[rows]

    def _join_training_nodes(self, source: GraphSource) -> tuple[GraphSource, slice]:
        """Return the graph in which to predict the nodes of `source`, and their rows in it."""
        subgraph = self._training_subgraph
        joined_source = subgraph.join_held_out_nodes(source) if subgraph else None
        if subgraph is None or joined_source is None:
            return source, slice(None)
        return joined_source, slice(-len(subgraph.ids))

    def _open_source(self, nodes: Any, edges: Any, labels: Any = None) -> GraphSource:
        return to_graph_source(nodes, edges, labels, self._table_options)

    def _build_overrides(self) -> dict[str, Any]:
        overrides: dict[str, Any] = {}
        if self.readout is not None:
            overrides["s3gcl.readout"] = self.readout
        overrides.update(self.settings or {})
        if isinstance(self.random_state, Integral):
            overrides["seed"] = int(self.random_state) % 2**31
        elif self.random_state is not None:
            overrides["seed"] = int(check_random_state(self.random_state).randint(2**31 - 1))
        return overrides

    def _set_model(
        self, model: Model, nodes: Any = None, training_subgraph: TrainingSubgraph | None = None
    ) -> Self:
        """Set the fitted attributes for `model`, which was fitted on `nodes` or loaded."""
        if isinstance(nodes, pd.DataFrame):
            column_names = list(nodes.columns)
        elif model.encoding:
            column_names = [column.name for column in model.encoding.columns]
        else:
            column_names = []
        self.model_ = model
        self._training_subgraph = training_subgraph
        self.n_features_in_ = len(column_names) or model.in_channels
        if column_names and all(isinstance(name, str) for name in column_names):
            self.feature_names_in_ = np.array(column_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _compute_outputs(
        self,
        nodes: Any,
        edges: Any,
        labels: Any,
        get_hidden_mask: inference.LabelMaskFunction | None = None,
    ) -> tuple[Ids, np.ndarray]:
        """Return the node ids, and their probabilities [N, C] or predicted values [N, 1]."""
        model = self._fitted_model
        source = self._open_source(nodes, edges, labels)
        joined_source, rows = self._join_training_nodes(source)
        if joined_source is not source:
            get_hidden_mask = None  # the joined graph omits the label column of `nodes`
        batches = inference.stream_predictions(
            model, joined_source, get_hidden_mask=get_hidden_mask
        )
        id_batches, output_batches = zip(*batches, strict=True)
        return Ids.join(id_batches)[rows], np.concatenate(output_batches)[rows]

    def _build_metric_arguments(
        self, nodes: Any, y: Any, edges: Any, labels: Any, sample_weight: Any
    ) -> dict[str, np.ndarray | None]:
        """Return the arguments of a scikit-learn metric for the nodes that `y` has a label for."""
        _, target = self._fitted_model.get_fitted_head()
        nodes = load_argument(nodes, "nodes")
        y = load_labels(y)

        def parse_y(ids: Ids) -> tuple[Tensor, Tensor]:
            aligned_y = align_labels(y, ids, nodes)
            y_true = inference.parse_labels(aligned_y, target, self._table_options)
            if target.classes:  # a class that the model lacks is scored, as an error
                return y_true, y_true != NO_LABEL
            return y_true, target.get_labelled_mask(y_true)

        def get_hidden_mask(ids: Ids) -> Tensor | None:
            """If `y` selects a subset of the nodes, hide their labels in the node table."""
            _, scored_mask = parse_y(ids)
            return None if labels is not None or scored_mask.all() else scored_mask

        ids, outputs = self._compute_outputs(nodes, edges, labels, get_hidden_mask)
        y_true, scored_mask = parse_y(ids)
        if not scored_mask.any():
            raise InputError("y has no labels to score.")
        rows = scored_mask.numpy()
        y_pred = outputs.argmax(1) if target.classes else outputs[:, 0]
        return {
            "y_true": y_true.numpy()[rows],
            "y_pred": y_pred[rows],
            "sample_weight": None if sample_weight is None else np.asarray(sample_weight)[rows],
        }


class S3GCLEstimator(ClassifierMixin, GraphEstimator):
    """A scikit-learn node classifier and transformer, built on S3GCL's embeddings.

    It trains the encoder of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_, and then
    fits a stacking ensemble on the labelled nodes. In `y`, -1 and missing values mean no label.
    With no labels at all, it can :meth:`transform` but not :meth:`predict`.

    Every method takes `nodes`, and any `edges`, in one of these forms. Results are in the order of
    the nodes.

    - A data frame (pandas, polars, Arrow or DuckDB) or a table's path, with `edges` as another, or
      as pairs of ids.
    - A feature matrix [N, F], with `edges` as row indices [2, E] or [E, 2].
    - A feature matrix, a data frame or `None`, with `edges` as an adjacency [N, N].
    - A whole graph: a PyG `Data`, a list of them, a networkx graph, or a graph file's path.

    With edges, a prediction also reads the other nodes' known labels: the label column of `nodes`,
    or the argument `labels`, which has the form of `y`.

    For scikit-learn's cross-validation, give a data frame with ids, all `edges` as a parameter of
    `fit`, and `tables=TableOptions(drop_unknown=True)`. Held-out rows are then predicted within the
    whole graph, from the training labels alone.

    Args:
        readout: `auto` uses edges whenever they are given, `mlp` never uses them after fitting,
            and `graph` always needs them. `None` takes `s3gcl.readout` from `config`. That is
            `auto` in the default config, and in any that omits the key.
        config: A config file, or a bundled config's name.
        settings: Overrides of the config, such as `{"optim.max_epoch": 100}`.
        tables: The options for reading tables.
        compare: Whether to score the baselines too. The model is the same either way.
        random_state: Seeds the training, the folds and the held-out nodes. `None` takes `seed`
            from `config`.

    Attributes:
        model_: The fitted :class:`~s3gcl_plugin.Model`.
        n_features_in_: The number of columns that :meth:`fit` was given, or used from a file.
        feature_names_in_: The names of those columns. It is set only if they are all strings.

    Example:
        >>> import numpy as np
        >>> from s3gcl_plugin import S3GCLEstimator
        >>> y = np.arange(60) % 2
        >>> x = np.random.default_rng(0).normal(8 * y[:, None], size=(60, 4))
        >>> edges = np.stack([np.arange(58), np.arange(2, 60)])
        >>> estimator = S3GCLEstimator(settings={"optim.max_epoch": 2}, compare=False)
        >>> estimator = estimator.fit(x, y, edges=edges)
        >>> estimator.predict(x[:4]).tolist()  # no edges are needed
        [0, 1, 0, 1]
        >>> estimator.predict_proba(x, edges=edges).shape
        (60, 2)
    """

    @property
    def classes_(self) -> np.ndarray:
        """The sorted class labels, which is the column order of :meth:`predict_proba`."""
        return np.array(self._fitted_model.classes)[self._class_order]

    def predict_proba(self, nodes: Any, *, edges: Any = None, labels: Any = None) -> np.ndarray:
        """Return the probabilities [N, C] of `classes_`."""
        _, probabilities = self._compute_outputs(nodes, edges, labels)
        return probabilities[:, self._class_order]

    def predict(self, nodes: Any, *, edges: Any = None, labels: Any = None) -> np.ndarray:
        """Return the most probable class [N] of each node."""
        probabilities = self.predict_proba(nodes, edges=edges, labels=labels)
        return self.classes_[probabilities.argmax(1)]

    def score(
        self,
        nodes: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        edges: Any = None,
        labels: Any = None,
    ) -> float:
        """Return the accuracy of :meth:`predict` on the nodes that `y` has a label for."""
        arguments = self._build_metric_arguments(nodes, y, edges, labels, sample_weight)
        return float(accuracy_score(**arguments))

    @property
    def _class_order(self) -> np.ndarray:
        """The permutation that sorts the classes. A model of format 1 has `c2` before `c10`."""
        return np.argsort(self._fitted_model.classes, kind="stable")

    def _check_labels(self, user_graph: UserGraph) -> None:
        if user_graph.y is not None and user_graph.classes is None:
            raise InputError(
                "The labels look like a continuous target. Use S3GCLRegressor, or to read them as "
                f"classes give tables={format_table_option('task', 'classes')}."
            )


class S3GCLRegressor(RegressorMixin, GraphEstimator):
    """A scikit-learn node regressor and transformer, built on S3GCL's embeddings.

    It trains the encoder of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_, and then
    fits a stacking ensemble on the labelled nodes. In `y`, a missing value means no label.

    Every method takes `nodes`, and any `edges`, in one of these forms. Results are in the order of
    the nodes.

    - A data frame (pandas, polars, Arrow or DuckDB) or a table's path, with `edges` as another, or
      as pairs of ids.
    - A feature matrix [N, F], with `edges` as row indices [2, E] or [E, 2].
    - A feature matrix, a data frame or `None`, with `edges` as an adjacency [N, N].
    - A whole graph: a PyG `Data`, a list of them, a networkx graph, or a graph file's path.

    With edges, a prediction also reads the other nodes' known labels: the label column of `nodes`,
    or the argument `labels`, which has the form of `y`.

    For scikit-learn's cross-validation, give a data frame with ids, all `edges` as a parameter of
    `fit`, and `tables=TableOptions(drop_unknown=True)`. Held-out rows are then predicted within the
    whole graph, from the training labels alone.

    Args:
        readout: `auto` uses edges whenever they are given, `mlp` never uses them after fitting,
            and `graph` always needs them. `None` takes `s3gcl.readout` from `config`. That is
            `auto` in the default config, and in any that omits the key.
        config: A config file, or a bundled config's name.
        settings: Overrides of the config, such as `{"optim.max_epoch": 100}`.
        tables: The options for reading tables.
        compare: Whether to score the baselines too. The model is the same either way.
        random_state: Seeds the training, the folds and the held-out nodes. `None` takes `seed`
            from `config`.

    Attributes:
        model_: The fitted :class:`~s3gcl_plugin.Model`.
        n_features_in_: The number of columns that :meth:`fit` was given, or used from a file.
        feature_names_in_: The names of those columns. It is set only if they are all strings.

    Example:
        >>> import numpy as np
        >>> from s3gcl_plugin import S3GCLRegressor
        >>> x = np.random.default_rng(0).normal(size=(60, 4))
        >>> y = 3 * x[:, 0] + 10
        >>> edges = np.stack([np.arange(59), np.arange(1, 60)])
        >>> train_y = np.where(np.arange(60) < 50, y, np.nan)
        >>> regressor = S3GCLRegressor(settings={"optim.max_epoch": 2}, compare=False)
        >>> regressor = regressor.fit(x, train_y, edges=edges)
        >>> regressor.score(x[50:], y[50:]) > 0.9
        True
    """

    def predict(self, nodes: Any, *, edges: Any = None, labels: Any = None) -> np.ndarray:
        """Return the predicted value [N] of each node."""
        _, outputs = self._compute_outputs(nodes, edges, labels)
        return outputs[:, 0]

    def score(
        self,
        nodes: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        edges: Any = None,
        labels: Any = None,
    ) -> float:
        """Return the R² of :meth:`predict` on the nodes that `y` has a value for."""
        arguments = self._build_metric_arguments(nodes, y, edges, labels, sample_weight)
        return float(r2_score(**arguments))

    @property
    def _fit_options(self) -> TableOptions:
        return replace(self._table_options, task="number")


def _infer_readout(model: Model) -> str:
    """Return the value of `s3gcl.readout` that fits a model with the inputs of `model`."""
    if model.readout.needs_graph:
        return "graph"
    if model.head and "graph" not in model.head.get_required_inputs(has_edges=True):
        return "mlp"
    return "auto"
