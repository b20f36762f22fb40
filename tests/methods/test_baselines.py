import pytest
import torch
import torch.nn.functional as F
import yaml
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.model_builder import create_model
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.operators import build_adjacency, simplify_edges
from s3gcl_plugin.graphgym.host.config import dump_config, load_config
from s3gcl_plugin.methods import CCASSG, DGI, GGD, GRACE, GraphMAE, SmoothedFeatures
from s3gcl_plugin.nn.graph_layers import ConvAdapter, GATLayer
from s3gcl_plugin.tensors import precision
from s3gcl_plugin.tensors.randomness import sample_permutation, use_seed
from s3gcl_plugin.tensors.sparse import SparseMatrix
from tests.graphs import build_dense_adjacency, make_irregular_graph

TRAINED_BASELINES = ("bgrl", "cca_ssg", "dgi", "ggd", "grace", "graphmae")
DESIGN_CHANGES = [
    {"gnn.layer_type": "sageconv"},
    {"gnn.layer_type": "cheb_high"},
    {"gnn.layer_type": "generalconv"},
    {"gnn.layer_type": "generalconv", "gnn.agg": "max"},
    {"gnn.layer_type": "gatconv"},
    {"gnn.layer_type": "gatconv", "gnn.att_heads": 2},
    {"gnn.layers_mp": 3},
    {"gnn.layers_pre_mp": 1},
    {"gnn.dim_inner": 4},
    {"gnn.hidden_ratio": 3},
    {"gnn.stage_type": "skipsum"},
    {"gnn.stage_type": "skipconcat"},
    {"gnn.act": "selu"},
    {"gnn.batchnorm": True},
    {"gnn.l2norm": True},
    {"gnn.dropout": 0.5},
]


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: False)
    return make_irregular_graph(5)


def build_smoothing_matrix(data):
    matrix = build_dense_adjacency(data) + torch.eye(14)
    return matrix / (matrix.sum(0) * matrix.sum(1, keepdim=True)).sqrt()


def compute_seeded_loss(method, data):
    with use_seed(1):
        return method.loss(data).value


def test_smoothed_features_match_the_dense_product(data):
    matrix = build_smoothing_matrix(data)
    expected = F.normalize(matrix @ matrix @ data.x)
    torch.testing.assert_close(SmoothedFeatures(6, 2).embed(data), expected)


def test_the_default_layer_is_pygs_gcn(data):
    method = DGI(6, dim_inner=4)
    layer = GCNConv(6, 4)
    layer.lin.weight.data = method.encoder.blocks[0].layer.weight.T
    expected = layer(data.x, simplify_edges(data.edge_index, None, 14)[0])
    torch.testing.assert_close(method.embed(data), F.prelu(expected, torch.tensor(0.25)))


def test_the_attention_layer_is_pygs_gat_on_the_edges_of_nonzero_weight(data):
    layer = GATLayer(6, 8, heads=2)
    reference = GATConv(6, 4, heads=2)
    reference.lin.weight.data = layer.weight.T
    reference.att_src.data = layer.source_attention[None]
    reference.att_dst.data = layer.target_attention[None]
    adjacency = build_adjacency(data.edge_index, None, 14, self_loops=True)
    row, col = adjacency.pattern.row, adjacency.pattern.col
    is_kept = (row == col) | (torch.rand(len(row)) < 0.5)
    adjacency = adjacency.with_values(is_kept.float())

    expected = reference(data.x, torch.stack([col, row])[:, is_kept])
    torch.testing.assert_close(layer(data.x, adjacency), expected)
    torch.testing.assert_close(ConvAdapter(reference)(data.x, adjacency), expected)


def test_a_pyg_layer_class_is_seeded_by_fit(data):
    first, second = (DGI(6, layer_type=SAGEConv, dim_inner=4).fit(data, epochs=2) for _ in range(2))
    assert isinstance(first.encoder.blocks[0].layer.conv, SAGEConv)
    assert first.embed(data).equal(second.embed(data))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"layer_type": "gcncov"}, "Did you mean 'gcnconv'"),
        ({"layers_mp": 0}, "can't both be 0"),
        ({"layer_type": "gatconv", "att_heads": 3}, "multiple of gnn.att_heads 3"),
        ({"layer_type": "gatconv", "encoder": "low"}, "needs gnn.layer_type gcnconv"),
        ({"drop_edges": 0.2}, "needs 2 values"),
    ],
)
def test_an_invalid_design_is_rejected(keywords, message):
    with pytest.raises(InputError, match=message):
        GRACE(6, **keywords)


def test_grace_matches_its_equation(data):
    method = GRACE(6)
    method.prepare(data)
    with use_seed(1):
        views = method.sample_view(0.2, 0.3), method.sample_view(0.4, 0.4)
    u, v = (F.normalize(method.projector(method.encoder(*view))) for view in views)
    assert (u - v).abs().max() > 0.01

    def compute_directed_loss(u, v):
        inter_view = (u @ v.T / 0.4).exp()
        intra_view = (u @ u.T / 0.4).exp()
        denominator = inter_view.sum(1) + intra_view.sum(1) - intra_view.diag()
        return -(inter_view.diag() / denominator).log().mean()

    expected = (compute_directed_loss(u, v) + compute_directed_loss(v, u)) / 2
    torch.testing.assert_close(compute_seeded_loss(method, data), expected)


def test_cca_ssg_matches_its_equation(data):
    method = CCASSG(6, dim_inner=4, decorrelation=0.5)
    method.prepare(data)
    with use_seed(1):
        embeddings = [method.encoder(*method.sample_view(0.4, 0.1)) for _ in range(2)]
    correlation = torch.cat(embeddings, 1).T.corrcoef()
    residual = (correlation - torch.eye(8)).square()
    redundancy = residual[:4, :4].sum() + residual[4:, 4:].sum()
    expected = 0.5 * redundancy - correlation[:4, 4:].trace()
    torch.testing.assert_close(compute_seeded_loss(method, data), expected)


def test_ggd_matches_its_equations(data):
    method = GGD(6, dim_inner=4, drop_features=0, power=3)
    method.prepare(data)
    with use_seed(1):
        shuffled = method.features[sample_permutation(14, data.x.device)]
    original, corrupted = (method.encoder(x, method.adjacency) for x in (method.features, shuffled))
    positive, negative = (method.projector(z).sum(1).sigmoid() for z in (original, corrupted))
    expected = -(positive.log().mean() + (1 - negative).log().mean()) / 2
    torch.testing.assert_close(compute_seeded_loss(method, data), expected)

    global_embeddings = build_smoothing_matrix(data).matrix_power(3) @ original
    torch.testing.assert_close(method.embed(data), original + global_embeddings)


def test_ggd_normalizes_word_counts_when_it_trains_and_when_it_embeds(data):
    data.x = torch.eye(14, 100) + 3 * torch.eye(14, 100).roll(1, 1)
    method = GGD(100, dim_inner=4).fit(data, epochs=1)
    torch.testing.assert_close(method.features.to_dense(), data.x / 4)
    torch.testing.assert_close(method(2 * data.x, data.edge_index), method.embed(data))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_graphmae_matches_its_equation_with_a_mask_token(data, is_sparse):
    method = GraphMAE(6, layer_type="gcnconv", layers_mp=1, dim_inner=6, dropout=0, replace_rate=0)
    method.prepare(data)
    x = method.features
    if is_sparse:
        method.features = SparseMatrix.from_dense(x)
    with use_seed(1):
        masked_nodes = sample_permutation(14, x.device)[:7]
    weight, token_projection = method.encoder.blocks[0].layer.weight.split(6)
    projected = x @ weight
    projected[masked_nodes] = token_projection

    matrix = build_smoothing_matrix(data)
    z = F.prelu(matrix @ projected, torch.tensor(0.25))
    z[masked_nodes] = 0
    reconstruction = method.output(matrix @ z @ method.decoder.weight)
    errors = (1 - F.cosine_similarity(reconstruction, x)) ** 3
    torch.testing.assert_close(compute_seeded_loss(method, data), errors[masked_nodes].mean())


@pytest.mark.parametrize("name", TRAINED_BASELINES)
def test_each_design_key_changes_the_loss(data, name):
    losses = set()
    for change in [{}, *DESIGN_CHANGES]:
        design = {"gnn.dim_inner": 8, "gnn.layers_mp": 2, "gnn.layer_type": "gcnconv"}
        design |= {"gnn.batchnorm": False, "gnn.att_heads": 1}
        load_config(f"baselines/{name}", design | change)
        torch.manual_seed(0)
        method = create_model(to_device=False, dim_in=6, dim_out=3).model.method
        method.prepare(data)
        losses.add(compute_seeded_loss(method, data).item())
    assert len(losses) == 1 + len(DESIGN_CHANGES)


@pytest.mark.parametrize("name", TRAINED_BASELINES)
def test_a_bundled_config_states_the_defaults_of_its_class(stock_config, name):
    load_config(stock_config, {"model.type": name})
    defaults = dump_config()
    load_config(f"baselines/{name}")
    bundled = dump_config()
    assert (bundled["gnn"], bundled.get(name)) == (defaults["gnn"], defaults.get(name))
    default_optim = create_model(to_device=False).model.method.default_optim
    for key in ("optimizer", "scheduler", "base_lr", "weight_decay", "max_epoch"):
        assert bundled["optim"][key] == getattr(default_optim, key)


def test_a_saved_config_of_release_0_3_keeps_its_encoder(tmp_path):
    settings = {
        "model": {"type": "grace"},
        "gnn": {"layer_type": "generalconv", "dim_inner": 16, "act": "relu", "batchnorm": True},
        "grace": {"channels": 24, "activation": "prelu"},
        "dgi": {"channels": 512},
    }
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump(settings))
    load_config(path)
    assert (cfg.gnn.layer_type, cfg.gnn.batchnorm) == ("gcnconv", False)
    assert (cfg.gnn.dim_inner, cfg.gnn.hidden_ratio, cfg.gnn.act) == (24, 2, "prelu")
    load_config(path, ["model.type", "dgi", "dgi.channels", "32"])
    assert (cfg.gnn.dim_inner, cfg.gnn.layers_mp) == (32, 1)


@pytest.mark.parametrize(
    "settings",
    [{"model.type": name} for name in TRAINED_BASELINES]
    + [{"model.type": "grace", "grace.encoder": name} for name in ("free", "both")],
)
def test_baselines_learn_through_the_runner(run, read_rows, settings):
    results = run({**settings, "optim.max_epoch": 12, "gnn.dim_inner": 32})
    losses = [row["loss"] for row in read_rows(results.directory / "0/train/stats.json")]
    assert losses[-1] < losses[0]
    assert results.best["test"]["accuracy"] > 0.75


def test_smoothing_outperforms_raw_features_on_a_homophilic_graph(run):
    raw, smoothed = (
        run({"model.type": name, "csbm.num_nodes": 600}) for name in ("raw", "smoothed")
    )
    assert 0.7 < raw.best["test"]["accuracy"] < smoothed.best["test"]["accuracy"]
