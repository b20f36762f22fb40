import math

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation import evaluate_clustering


def test_the_metrics_match_their_definitions_on_the_labelled_nodes():
    z = torch.tensor([[0.0], [0.1], [0.2], [9.0], [9.1]], requires_grad=True)
    metrics = evaluate_clustering(z, Data(y=torch.tensor([0, 0, 1, 1, -1])))

    # The contingency table of classes by clusters is [[2, 0], [1, 1]].
    class_entropy = math.log(2)
    cluster_entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    mutual_information = cluster_entropy - 0.5 * math.log(2)
    expected_nmi = 2 * mutual_information / (class_entropy + cluster_entropy)
    assert metrics == pytest.approx({"nmi": expected_nmi, "ari": 0.0})


def test_the_seed_determines_the_result_and_the_global_generator_is_unused():
    z = torch.randn(200, 8)
    data = Data(y=torch.arange(200) % 5)
    numpy_state = np.random.get_state()
    metrics = evaluate_clustering(z, data, seed=1)
    assert evaluate_clustering(z, data, seed=1) == metrics
    assert evaluate_clustering(z, data, seed=2) != metrics
    np.testing.assert_equal(np.random.get_state(), numpy_state)


def test_one_class_is_an_error():
    with pytest.raises(InputError, match="at least 2 classes, but has 1"):
        evaluate_clustering(torch.randn(3, 2), Data(y=torch.tensor([4, 4, -1])))


@pytest.mark.parametrize("mask", [[0, 1, 2], [True, True], [False, False, True]])
def test_an_invalid_mask_is_rejected(mask):
    data = Data(y=torch.tensor([0, 1, -1]))
    with pytest.raises(InputError, match="mask must be a boolean vector"):
        evaluate_clustering(torch.eye(3), data, mask=torch.tensor(mask))
