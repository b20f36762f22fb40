import pytest
import torch

from s3gcl_plugin.graph.positives import semantic_positives, structural_positives
from s3gcl_plugin.losses import CrossPassLoss, Positives, Views, cross_pass_loss
from tests.graphs import SEEDS, build_dense_adjacency, make_irregular_graph

K = 3
ALPHA = 0.7
TEMPERATURE = 0.4


def compute_reference_term(full, view, positives, exclude_positives):
    """Return Eq. 10, computed node by node. `positives` holds a list of nodes for each anchor."""
    nodes = range(len(full))
    total = 0
    for anchor in nodes:
        scores = (torch.cosine_similarity(full[anchor], view, 1) / TEMPERATURE).exp()
        excluded = positives[anchor] if exclude_positives else [anchor]
        denominator = sum(scores[node] for node in nodes if node not in excluded)
        total -= (scores[positives[anchor]] / denominator).log().mean()
    return total / len(full)


def compute_reference_loss(views, structural, semantic, exclude_positives=False):
    low_term = compute_reference_term(views.full, views.low, structural, exclude_positives)
    high_term = compute_reference_term(views.full, views.high, semantic, exclude_positives)
    return ALPHA * low_term + (1 - ALPHA) * high_term


def add_self_positives(neighbor_lists, include_self):
    return [
        [*neighbors, node] if include_self or not neighbors else neighbors
        for node, neighbors in enumerate(neighbor_lists)
    ]


def list_structural_positives(data, include_self):
    neighbor_lists = [row.nonzero().flatten().tolist() for row in build_dense_adjacency(data)]
    return add_self_positives(neighbor_lists, include_self)


def list_semantic_positives(data, include_self):
    similarities = torch.cosine_similarity(data.x[:, None], data.x, 2).fill_diagonal_(0)
    neighbor_lists = []
    for row in similarities:
        nearest = row.argsort(descending=True)[:K].tolist()
        neighbor_lists.append([node for node in nearest if row[node] > 0])
    return add_self_positives(neighbor_lists, include_self)


def make_views(num_nodes):
    return Views(*(torch.randn(num_nodes, 5, requires_grad=True) for _ in range(3)))


def build_positives(data, include_self=True):
    structural = structural_positives(data.edge_index, None, data.num_nodes, 1, include_self)
    return Positives(structural, semantic_positives(data.x, K, include_self))


def assert_close_with_gradients(actual, expected, views):
    torch.testing.assert_close(actual, expected)
    actual_gradients = torch.autograd.grad(actual, views)
    expected_gradients = torch.autograd.grad(expected, views)
    torch.testing.assert_close(actual_gradients, expected_gradients)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("authors_variant", [False, True])
def test_eq_12_matches_the_reference(seed, authors_variant):
    data = make_irregular_graph(seed)
    views = make_views(data.num_nodes)
    structural = list_structural_positives(data, include_self=authors_variant)
    semantic = list_semantic_positives(data, include_self=authors_variant)
    expected = compute_reference_loss(views, structural, semantic, authors_variant)

    loss = CrossPassLoss(ALPHA, TEMPERATURE, exclude_positives=authors_variant)
    actual = loss(views, build_positives(data, include_self=authors_variant)).value
    assert_close_with_gradients(actual, expected, views)


def test_eq_9_uses_the_anchor_as_its_only_positive():
    data = make_irregular_graph(4)
    views = make_views(data.num_nodes)
    self_positives = [[node] for node in range(data.num_nodes)]
    expected = compute_reference_loss(views, self_positives, self_positives)

    loss = CrossPassLoss(ALPHA, TEMPERATURE, structural=False, semantic=False)
    assert_close_with_gradients(loss(views, build_positives(data)).value, expected, views)


def test_sampled_denominator_estimates_the_exact_one():
    views = make_views(300)
    positives = build_positives(make_irregular_graph(7, nodes=300))
    exact = CrossPassLoss(ALPHA, 1.0)(views, positives).value
    sampled_loss = CrossPassLoss(ALPHA, 1.0, negatives=64)
    estimates = torch.stack([sampled_loss(views, positives).value for _ in range(20)])
    assert estimates.std() > 0
    assert abs(estimates.mean() - exact) < 0.02


def test_zero_embeddings_have_bounded_gradients():
    data = make_irregular_graph(3)
    views = make_views(data.num_nodes)
    views.low.data[:4] = 0
    loss = CrossPassLoss(ALPHA, TEMPERATURE)(views, build_positives(data)).value
    for gradient in torch.autograd.grad(loss, views):
        assert gradient.abs().max() < 10


@pytest.mark.parametrize(("name", "value"), [("alpha", 1.5), ("temperature", 0), ("negatives", -1)])
def test_invalid_option_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must .* but is {value}"):
        CrossPassLoss(**{name: value})


@pytest.mark.parametrize("seed", SEEDS)
def test_attraction_is_the_weighted_mean_of_the_positives(seed):
    data = make_irregular_graph(seed)
    views = make_views(data.num_nodes)
    anchors = torch.arange(0, data.num_nodes, 2)
    structural = list_structural_positives(data, include_self=True)
    semantic = list_semantic_positives(data, include_self=True)
    low_means = torch.stack([views.low[structural[anchor]].mean(0) for anchor in anchors])
    high_means = torch.stack([views.high[semantic[anchor]].mean(0) for anchor in anchors])

    get_view = views._asdict().get
    actual = CrossPassLoss(ALPHA).compute_attraction(get_view, build_positives(data), anchors)
    torch.testing.assert_close(actual, ALPHA * low_means + (1 - ALPHA) * high_means)


@pytest.mark.parametrize("seed", [0, 3, 7])
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("exclude_positives", [False, True])
def test_functional_loss_matches_the_reference(seed, include_self, exclude_positives):
    data = make_irregular_graph(seed)
    views = make_views(data.num_nodes)
    knn_index = (data.x @ data.x.T).topk(K).indices  # most rows contain their own index
    neighbor_lists = [
        [neighbor for neighbor in row if neighbor != node]
        for node, row in enumerate(knn_index.tolist())
    ]
    structural = list_structural_positives(data, include_self)
    semantic = add_self_positives(neighbor_lists, include_self)
    expected = compute_reference_loss(views, structural, semantic, exclude_positives)

    actual = cross_pass_loss(
        *views,
        data.edge_index,
        knn_index,
        alpha=ALPHA,
        temperature=TEMPERATURE,
        include_self=include_self,
        exclude_positives=exclude_positives,
    )
    assert_close_with_gradients(actual, expected, views)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("z_full", torch.ones(4), r"has \[4\]"),
        ("z_low", torch.ones(3, 5), r"has \[3, 5\]"),
        ("z_high", torch.ones(4, 2), r"has \[4, 2\]"),
        ("edge_index", torch.zeros(3, 2, dtype=torch.long), r"has \[3, 2\]"),
        ("edge_index", torch.zeros(2, 2), "torch.float32"),
        ("edge_index", torch.tensor([[0], [4]]), "node 4"),
        ("knn_index", torch.zeros(2, 8, dtype=torch.long), r"has \[2, 8\]"),
        ("knn_index", torch.full((4, 1), -1), "node -1"),
        ("alpha", 2, "is 2"),
    ],
)
def test_functional_loss_names_an_invalid_argument(name, value, message):
    arguments = {
        "z_full": torch.ones(4, 5),
        "z_low": torch.ones(4, 5),
        "z_high": torch.ones(4, 5),
        "edge_index": torch.tensor([[0], [1]]),
        "knn_index": torch.zeros(4, 1, dtype=torch.long),
    }
    with pytest.raises(ValueError, match=f"{name} .*{message}"):
        cross_pass_loss(**arguments | {name: value})
