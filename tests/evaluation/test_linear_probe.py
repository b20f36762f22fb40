import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Data

from s3gcl_plugin.datasets import CSBM
from s3gcl_plugin.datasets.splits import MASKS, split_randomly
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation import evaluate_linear_probe, linear_probe

RATIOS = (0.6, 0.2, 0.2)


def make_graph(num_classes=3, noise=0.6):
    y = torch.arange(300) % num_classes
    x = F.one_hot(y, 6) + noise * torch.randn(300, 6)
    return split_randomly(Data(x=x, y=y), RATIOS, 0)


def test_only_the_test_nodes_are_scored():
    data = make_graph(noise=0.01)
    assert evaluate_linear_probe(data.x, data) == {"accuracy": 1.0, "f1": 1.0}
    mislabelled = data.test_mask.nonzero()[:15, 0]
    data.y[mislabelled] = (data.y[mislabelled] + 1) % 3
    assert evaluate_linear_probe(data.x, data)["accuracy"] == 45 / 60


def test_test_labels_do_not_affect_the_classifier(monkeypatch):
    classifiers = []
    fit_linear_probe = linear_probe.fit_linear_probe

    def record_classifier(*arguments):
        classifiers.append(fit_linear_probe(*arguments))
        return classifiers[-1]

    monkeypatch.setattr(linear_probe, "fit_linear_probe", record_classifier)
    data = make_graph(num_classes=2)
    evaluate_linear_probe(data.x, data)
    data.y[data.test_mask] = 7
    assert evaluate_linear_probe(data.x, data)["accuracy"] == 0
    torch.testing.assert_close(*classifiers, rtol=0, atol=0)


def test_split_selects_a_column_of_the_masks():
    data = make_graph()
    second_split = split_randomly(data, RATIOS, 1)
    expected = [evaluate_linear_probe(data.x, graph) for graph in (data, second_split)]
    for key in MASKS:
        data[key] = torch.stack([data[key], second_split[key]], 1)
    assert expected[0] != expected[1]
    assert [evaluate_linear_probe(data.x, data, split=split) for split in (0, 1)] == expected


def test_a_mask_of_one_column_is_shared_by_all_splits():
    data = make_graph()
    expected = evaluate_linear_probe(data.x, data)
    data.train_mask, data.val_mask = (
        torch.stack([data.val_mask, data.train_mask], 1),
        torch.stack([data.train_mask, data.val_mask], 1),
    )
    assert evaluate_linear_probe(data.x, data, split=1) == expected


def test_the_representation_of_the_inputs_does_not_affect_the_metrics():
    data = make_graph()
    data.y[:20] = -1
    expected = evaluate_linear_probe(data.x, data)
    data.y = (10.0 * data.y + 5).masked_fill(data.y < 0, torch.nan)[:, None]
    z = data.x.double().requires_grad_()
    generator_state = torch.get_rng_state()
    assert evaluate_linear_probe(z, data) == expected
    assert evaluate_linear_probe(data.x.numpy(), data) == expected
    assert torch.get_rng_state().equal(generator_state)


def test_parts_recover_a_signal_beside_noise_of_a_larger_scale():
    data = make_graph(noise=0.1)
    z = torch.cat([1000 * torch.randn(300, 20), data.x], 1)
    assert evaluate_linear_probe(z, data)["accuracy"] < 0.6
    assert evaluate_linear_probe(z, data, parts=(20, 6))["accuracy"] == 1


@pytest.mark.parametrize(("model", "hops"), [("raw", 0), ("s3gcl", 2)])
def test_the_metrics_equal_those_of_a_graphgym_run(run, model, hops):
    data = CSBM(num_nodes=400, num_features=16, homophily=0.1, mu=10.0)[0]
    results = run({"model.type": model, "s3gcl.readout": "graph"}, graph=data)
    if hops:
        z = results.model.encoder(data.x)
        parts = (16, z.size(1) - 16)
        metrics = evaluate_linear_probe(z, data, parts=parts, hops=results.model.readout.hops)
    else:
        metrics = evaluate_linear_probe(F.normalize(data.x), data)
    for name, value in metrics.items():
        assert value == pytest.approx(results.best["test"][name], abs=1e-3)


@pytest.mark.parametrize(
    ("attributes", "arguments", "message"),
    [
        ({"x": torch.ones(300)}, {}, r"z must be a non-empty matrix .* \[300\]"),
        ({"x": torch.full((300, 2), torch.nan)}, {}, "row 0 has a NaN"),
        ({"x": torch.ones(299, 2)}, {}, r"299 rows of z, but has the shape \[300\]"),
        ({"y": None}, {}, "data.y is missing"),
        ({"y": torch.full((300,), 0.5)}, {}, "integer classes"),
        ({"y": torch.zeros(300)}, {}, "at least 2 classes"),
        ({"val_mask": None}, {}, "data.val_mask is missing"),
        ({"val_mask": torch.arange(5)}, {}, r"data.val_mask must have the shape \[300\]"),
        ({"test_mask": torch.zeros(300)}, {}, "data.test_mask selects no labelled node"),
        ({"test_mask": torch.ones(300)}, {}, "data.train_mask and data.test_mask share nodes"),
        ({}, {"split": 1}, "split must be an integer from 0 to 0, but is 1"),
        ({}, {"parts": (2, 3)}, "whose sum is 6"),
        ({}, {"hops": -1}, "hops must be"),
        ({}, {"hops": 1}, "needs data.edge_index"),
        ({"edge_index": torch.tensor([[0], [300]])}, {"hops": 1}, "node 300"),
        ({}, {"max_nodes": 0}, "max_nodes must be"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(attributes, arguments, message):
    data = make_graph().update(attributes)
    with pytest.raises(InputError, match=message):
        evaluate_linear_probe(data.x, data, **arguments)
