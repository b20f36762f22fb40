import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from s3gcl_plugin import InputError, S3GCLEstimator
from s3gcl_plugin.cli import console
from s3gcl_plugin.cli.s3gcl import main
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from s3gcl_plugin.pipeline import encoder_training
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.tables.reading import delimited
from s3gcl_plugin.tensors import precision

pytestmark = pytest.mark.usefixtures("few_trees")

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = FIXTURES / "model_v1" / "model"
MODEL_NODES = FIXTURES / "model_v1" / "nodes.csv"
NODE_FLAGS = ("--nodes", "nodes.csv")
GRAPH_FLAGS = (*NODE_FLAGS, "--edges", "edges.csv")
FAST_OVERRIDES = ("optim.max_epoch", 2, "s3gcl.hidden_channels", 8, "s3gcl.out_channels", 4)
IDS = ["007", "7", "NA", "=SUM(A1)", *(f"n{index}" for index in range(56))]


def run_s3gcl(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def read_table(path):
    return pd.read_csv(path, dtype={"user": str, "source": str, "target": str}, na_filter=False)


def list_imported_modules(*arguments):
    script = (
        "import sys; from s3gcl_plugin.cli.s3gcl import main; "
        "main(standalone_mode=False); print(*sys.modules)"
    )
    command_line = [sys.executable, "-c", script, *map(str, arguments)]
    process = subprocess.run(command_line, capture_output=True, text=True, check=True)
    return set(process.stdout.split())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(autouse=True)
def input_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    labels = np.array(["-x", "y"])[y]
    nodes = {"user": IDS, "a": rng.normal(4 * y), "b": rng.random(60), "kind": labels}
    pd.DataFrame(nodes).to_csv("nodes.csv", index=False)
    edges = {"source": [*IDS[2:], "007", "NA"], "target": [*IDS[:-2], "NA", "NA"], "weight": 2.5}
    pd.DataFrame(edges).to_csv("edges.csv", index=False)


def test_outputs_keep_ids_label_names_and_order(monkeypatch):
    output = run_s3gcl(
        "fit", *GRAPH_FLAGS, "--label", "kind", "--out", "m", *FAST_OVERRIDES, "s3gcl.alpha", -1
    )
    assert "Held-out ROC AUC" in output
    assert "split_mode" not in output
    monkeypatch.setattr(delimited, "_CHUNK_SIZE", 512)
    for out in ("z.npy", "z.csv", "z.parquet"):
        run_s3gcl("embed", "m", "--nodes", "nodes.csv", "--out", out)
    run_s3gcl("predict", "m", "--nodes", "nodes.csv", "--out", "p.csv")

    z = pd.read_parquet("z.parquet")
    predictions = read_table("p.csv")
    escaped_ids = [*IDS[:3], "'=SUM(A1)", *IDS[4:]]
    assert z["user"].tolist() == IDS
    assert predictions["user"].tolist() == read_table("z.csv")["user"].tolist() == escaped_ids
    np.testing.assert_array_equal(z.iloc[:, 1:], np.load("z.npy"))
    np.testing.assert_allclose(read_table("z.csv").iloc[:, 1:], np.load("z.npy"), rtol=1e-6)
    assert predictions.columns.tolist() == ["user", "prediction", "p_-x", "p_y"]
    assert (predictions["prediction"] == ["'-x", "y"] * 30).mean() > 0.9
    np.testing.assert_allclose(predictions["p_-x"] + predictions["p_y"], 1, rtol=1e-5)


@pytest.mark.parametrize("batch_size", [0, 16])
def test_fit_and_graphgym_give_the_same_weights(batch_size):
    settings = (*FAST_OVERRIDES, "s3gcl.batch_size", batch_size, "s3gcl.readout", "mlp", "seed", 3)
    run_s3gcl("fit", *GRAPH_FLAGS, "--ignore", "kind", "--out", "m", *settings)
    files = ("dataset.format", "Files", "dataset.dir", ".", "dataset.name", ".")
    load_config("s3gcl_default", [*files, "files.ignore", ["kind"], *settings])
    (manifest_path,) = run_experiment("run").directory.glob("*/model/manifest.json")
    assert json.loads(manifest_path.read_text()) == json.loads(Path("m/manifest.json").read_text())


def test_an_error_under_graphgym_names_the_config_key():
    Path("edges.csv").write_text("007,7\n7,unknown\n")
    load_config("s3gcl_default", {"dataset": {"format": "Files", "dir": ".", "name": "."}})
    with pytest.raises(ValueError, match=r"give files\.drop_unknown True"):
        run_experiment("run")


def test_an_error_in_the_prefetch_thread_names_the_flag():
    output = run_s3gcl("predict", MODEL, *NODE_FLAGS, "--out", "p.csv", status=1)
    assert "give --node-header" in output


def test_without_labels_a_model_only_embeds():
    output = run_s3gcl("fit", *GRAPH_FLAGS, "--ignore", "kind", "--out", "m", *FAST_OVERRIDES)
    assert "no labels" in output
    run_s3gcl("embed", "m", "--graph", ".", "--out", "z.npy")
    assert "without labels" in run_s3gcl("predict", "m", "--graph", ".", "--out", "p.csv", status=1)


@pytest.mark.parametrize(
    "arguments",
    [("s3gcl.readout", "graph"), ("--ignore", "a", "--ignore", "b")],
    ids=["graph", "featureless"],
)
def test_predict_without_edges_fails_if_the_model_needs_them(arguments):
    run_s3gcl("fit", *GRAPH_FLAGS, "--label", "kind", "--out", "m", *FAST_OVERRIDES, *arguments)
    assert "needs edges" in run_s3gcl("predict", "m", *NODE_FLAGS, "--out", "p.csv", status=1)
    run_s3gcl("predict", "m", *GRAPH_FLAGS, "--out", "p.csv")
    assert len(read_table("p.csv")) == len(IDS)


@pytest.mark.parametrize("readout", ["mlp", "graph"])
def test_the_readout_has_the_same_effect_in_a_file_and_as_an_override(readout):
    Path("omitted.yaml").write_text("model: {type: s3gcl}")
    Path("stated.yaml").write_text(f"model: {{type: s3gcl}}\ns3gcl: {{readout: {readout}}}")
    command = ("fit", *GRAPH_FLAGS, "--label", "kind", "--no-compare", *FAST_OVERRIDES)
    run_s3gcl(*command, "--out", "file", "--cfg", "stated.yaml")
    run_s3gcl(*command, "--out", "override", "--cfg", "omitted.yaml", "s3gcl.readout", readout)
    assert S3GCLEstimator.load("file").readout == readout
    assert Path("file/manifest.json").read_text() == Path("override/manifest.json").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("--cfg", "s3gcl_default"),
        ("--cfg", "omitted.yaml"),
        ("--cfg", "s3gcl_cora", "s3gcl.readout", "auto"),
    ],
)
def test_the_auto_readout_fits_a_model_for_both_input_regimes(arguments):
    Path("omitted.yaml").write_text("model: {type: s3gcl}")
    output = run_s3gcl(
        "fit", *GRAPH_FLAGS, "--label", "kind", "--out", "m", *FAST_OVERRIDES, *arguments
    )
    assert "has no effect" not in output
    assert S3GCLEstimator.load("m").readout == "auto"


@pytest.mark.parametrize("arguments", [("--cfg", "linear.yaml"), ("probe.head", "linear")])
def test_the_linear_head_causes_a_warning_in_a_file_and_as_an_override(arguments):
    Path("linear.yaml").write_text("model: {type: s3gcl}\nprobe: {head: linear}")
    output = run_s3gcl("fit", *GRAPH_FLAGS, "--out", "m", *FAST_OVERRIDES, *arguments)
    assert "probe.head linear has no effect" in output


def test_refine_marks_every_edge():
    ratios = ("gsr.add_ratio", 0.5, "gsr.remove_ratio", 0.25, "gsr.steps", 2)
    run_s3gcl("refine", *GRAPH_FLAGS, "--label", "kind", "--out", "refined.parquet", *ratios)
    original = read_table("edges.csv")
    refined = pd.read_parquet("refined.parquet")
    assert refined[original.columns][:60].to_numpy().tolist() == original.to_numpy().tolist()
    assert refined["status"][60:].tolist() == ["added"] * 29  # of 58 distinct edges
    assert refined["score"][60:].is_monotonic_decreasing
    assert refined["status"][0] == refined["status"][58]  # one edge, in both directions
    scores = refined.groupby("status")["score"]
    assert scores.max()["removed"] <= scores.min()["kept"]


@pytest.mark.parametrize("directory", sorted(FIXTURES.glob("model_v*")), ids=lambda path: path.name)
def test_a_saved_model_of_any_format_gives_its_stored_predictions(directory):
    edges = ("--edges", directory / "edges.csv") if (directory / "edges.csv").exists() else ()
    Model.load(directory / "model").save("resaved")
    for index, model in enumerate([directory / "model", "resaved"]):
        run_s3gcl(
            "predict", model, "--nodes", directory / "nodes.csv", *edges, "--out", f"{index}.csv"
        )
        expected = read_table(directory / "predictions.csv")
        pd.testing.assert_frame_equal(read_table(f"{index}.csv"), expected, atol=1e-4)


def test_bf16_is_opt_in_and_close(monkeypatch):
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: True)  # it may be emulated
    run_s3gcl("embed", MODEL, "--nodes", MODEL_NODES, "--out", "z.npy")
    run_s3gcl("embed", MODEL, "--nodes", MODEL_NODES, "--out", "fast.npy", "--bf16")
    model = Model.load(MODEL)
    x = model.encoding.transform(pd.read_csv(MODEL_NODES, keep_default_na=False))
    exact = model.encoder.embed(model.encoder.skip.new_tensor(x))
    np.testing.assert_allclose(np.load("z.npy"), exact, atol=1e-6)
    rounding_error = np.abs(np.load("fast.npy") - exact.numpy()).max()
    assert 1e-4 < rounding_error < 0.05


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("fit", *GRAPH_FLAGS, "--out", "edges.csv", "--overwrite"), 1, "other than a model"),
        (("fit", *NODE_FLAGS, "--out", "m"), 1, "Give --edges"),
        (("fit", *GRAPH_FLAGS, "--out", "m", "--lable", "kind"), 2, "--label"),
        (("fit", *GRAPH_FLAGS, "--out", "m", "s3gcl.redout", "mlp"), 1, "s3gcl.readout"),
        (("fit", *GRAPH_FLAGS, "--out", "m", "files.id", "user"), 1, "for the graphgym command"),
        (("fit", *GRAPH_FLAGS, "--out", "m", "model.type", "gnn"), 1, "Only model.type s3gcl"),
        (("fit", *GRAPH_FLAGS, "--graph", ".", "--out", "m"), 2, "either --nodes"),
        (("refine", *GRAPH_FLAGS, "--out", "edges.csv", "--overwrite"), 1, "is an input"),
        (("refine", "--graph", ".", "--out", "edges.csv", "--overwrite"), 1, "is an input"),
        (("predict", MODEL, "--nodes", MODEL_NODES, "--out", "edges.csv"), 1, "Give --overwrite"),
        (("predict", MODEL, "--nodes", MODEL_NODES, "--out", "p.xlsx"), 1, "must end in"),
        (("predict", MODEL, *NODE_FLAGS, "--out", "p.csv"), 1, "nodes.csv lacks columns"),
        (("embed", ".", "--nodes", MODEL_NODES, "--out", "z.npy"), 1, "no saved model"),
    ],
)
def test_invalid_input_prints_an_error_and_changes_no_file(arguments, status, message, tmp_path):
    original_files = read_files(tmp_path)
    assert message in run_s3gcl(*arguments, status=status)
    assert read_files(tmp_path) == original_files


def test_embed_imports_no_training_dependency():
    modules = list_imported_modules("embed", MODEL, "--nodes", MODEL_NODES, "--out", "z.csv")
    assert "torch" in modules
    assert not modules & {"torch_geometric", "pytorch_lightning", "lightning", "sklearn", "yacs"}


def test_fit_imports_no_graphgym_and_writes_nothing_but_its_output(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    for name in ("TMPDIR", "HOME"):
        monkeypatch.setenv(name, str(scratch))
    modules = list_imported_modules("fit", *GRAPH_FLAGS, "--label", "kind", "--out", "m")
    assert not modules & {"torch_geometric", "pytorch_lightning", "lightning", "yacs"}
    all_names = {path.name for path in tmp_path.rglob("*")}
    output_names = all_names - {"nodes.csv", "edges.csv", "scratch"}
    assert output_names == {"m", "manifest.json", "weights.safetensors"}


def test_a_long_run_prints_its_latest_progress_message(monkeypatch):
    lines = []
    line_printed = threading.Event()

    def record_line(line, **_):
        lines.append(line)
        line_printed.set()

    def wait_for_progress_and_fail(*_):
        for _ in range(2):  # the first line may have been formatted before training started
            line_printed.clear()
            assert line_printed.wait(timeout=300)
        raise InputError("Training was stopped.")

    monkeypatch.setattr(console, "PROGRESS_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(console, "print", record_line, raising=False)
    monkeypatch.setattr(encoder_training, "train_method", wait_for_progress_and_fail)
    run_s3gcl("fit", *GRAPH_FLAGS, "--label", "kind", "--out", "m", status=1)
    assert lines[-1].endswith(" s] Training S3GCL.")


def test_help_imports_no_numerical_library():
    assert not list_imported_modules("fit", "--help") & {"numpy", "pandas", "pyarrow", "torch"}


def test_an_output_never_replaces_a_part_of_a_parquet_input(tmp_path):
    part = tmp_path / "nodes.parquet" / "part-0.parquet"
    part.parent.mkdir()
    pd.read_csv(MODEL_NODES).to_parquet(part)
    content = part.read_bytes()
    arguments = "embed", MODEL, "--nodes", part.parent, "--out", part, "--overwrite"
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert "is an input" in result.output
    assert part.read_bytes() == content
