"""The base learners and the meta-learner against reference implementations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from s3gcl_plugin.evaluation.targets import ClassificationTarget, RegressionTarget
from s3gcl_plugin.pipeline.ensemble import meta_learner
from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners import boosted_trees, extra_trees
from s3gcl_plugin.pipeline.ensemble.learners.boosted_trees import BoostedTreesLearner
from s3gcl_plugin.pipeline.ensemble.learners.extra_trees import ExtraTreesLearner
from s3gcl_plugin.pipeline.ensemble.learners.kernel_ridge import KernelRidgeLearner
from s3gcl_plugin.pipeline.ensemble.learners.ridge import RidgeLearner
from s3gcl_plugin.pipeline.ensemble.learners.tree_growing import BinnedColumns, grow_trees
from s3gcl_plugin.pipeline.ensemble.learners.word_pairs import WordPairLearner, hash_word_pairs
from s3gcl_plugin.pipeline.ensemble.out_of_fold import OutOfFoldPredictions
from s3gcl_plugin.pipeline.ensemble.training_set import FOLD_COUNT
from s3gcl_plugin.pipeline.serving.serialization import deserialize_config, serialize_config
from s3gcl_plugin.tensors.sparse import SparseMatrix

REGRESSION = RegressionTarget(0, 1)
TRAINABLE_LEARNERS = [
    RidgeLearner,
    KernelRidgeLearner,
    WordPairLearner,
    BoostedTreesLearner,
    ExtraTreesLearner,
]


def make_fold_targets(y, target=REGRESSION):
    encoded = target.encode(y)
    fold = torch.arange(len(y)) % FOLD_COUNT
    return FoldTargets(target, encoded.mean(0), fold, encoded[:, None].repeat(1, FOLD_COUNT, 1))


@pytest.mark.parametrize("learner_class", TRAINABLE_LEARNERS)
def test_averaged_and_restored_learner_predicts_the_mean_of_the_folds(learner_class):
    x = torch.rand(100, 4)
    fits = learner_class.fit(x, make_fold_targets(10 * x[:, 0] * x[:, 1]))
    expected = torch.stack([fit(x) for fit in fits]).mean(0)
    average = learner_class.average(fits)
    restored = deserialize_config(serialize_config(average), average.state_dict())
    assert expected.std() > 0.1
    torch.testing.assert_close(restored(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("learner_class", TRAINABLE_LEARNERS)
def test_to_moves_all_state_of_a_learner_that_has_predicted(learner_class):
    x = torch.rand(100, 4)
    learner = learner_class.fit(x, make_fold_targets(x[:, 0]))[0]
    expected = learner(x)
    torch.testing.assert_close(learner.double()(x.double()), expected.double(), atol=1e-5, rtol=0)
    outputs = learner.float().to("meta")(x.to("meta"))
    assert outputs.is_meta
    assert outputs.shape == expected.shape


@pytest.mark.parametrize("convert", [torch.clone, SparseMatrix.from_dense])
def test_ridge_matches_scikit_learn_on_the_training_folds(convert):
    x = torch.randn(200, 4).relu() * torch.tensor([1, 2, 3, 4])
    y = x.sum(1)
    targets = make_fold_targets(y)
    centred_x = x - x.mean(0)
    centred_y = y - y.mean()
    penalty = 0.3 * float(centred_x.square().sum(1).mean())
    for fold, fit in enumerate(RidgeLearner.fit(convert(x), targets)):
        train_mask = targets.fold != fold
        reference = Ridge(penalty, fit_intercept=False)
        reference.fit(centred_x[train_mask], centred_y[train_mask])
        np.testing.assert_allclose(fit(convert(x))[:, 0], reference.predict(centred_x), atol=0.05)


def predict_by_reference_tree(x, thresholds, gradient, hessian, min_hessian, depth):
    """Return the outputs of a tree that tries every threshold at every node."""

    def compute_gain(mask):
        return gradient[mask].sum() ** 2 / (hessian[mask].sum() + 5)

    outputs = torch.full_like(gradient, -gradient.sum() / (hessian.sum() + 5))
    masks = [x[:, column] <= value for column, row in enumerate(thresholds) for value in row]
    masks = [mask for mask in masks if min(hessian[mask].sum(), hessian[~mask].sum()) > min_hessian]
    if depth == 0 or not masks:
        return outputs
    best = max(masks, key=lambda mask: compute_gain(mask) + compute_gain(~mask))
    if compute_gain(best) + compute_gain(~best) > compute_gain(best | ~best):
        for mask in best, ~best:
            outputs[mask] = predict_by_reference_tree(
                x[mask], thresholds, gradient[mask], hessian[mask], min_hessian, depth - 1
            )
    return outputs


def test_grown_trees_match_an_exhaustive_search():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(120, 3, generator=generator).round(decimals=1)
    x[:, 2] = 7
    gradient = torch.randn(2, 120, generator=generator) + 3 * x[:, 0] * x[:, 1].sign()
    hessian = torch.rand(2, 120, generator=generator) + 0.5
    min_hessian = torch.tensor([9.0, 12.0])
    columns = BinnedColumns.from_rows(x)
    _, outputs = grow_trees(columns, torch.tensor([2, 1, 0]), gradient, hessian, min_hessian)
    for tree_outputs, *arguments in zip(outputs, gradient, hessian, min_hessian, strict=True):
        expected = predict_by_reference_tree(x, columns.thresholds, *arguments, depth=4)
        assert len(expected.unique()) > 4
        torch.testing.assert_close(tree_outputs, expected)


def test_stored_trees_predict_what_the_grown_trees_did():
    x = torch.randn(400, 5)
    gradient = torch.randn(6, 400)
    columns = BinnedColumns.from_rows(x)
    min_hessian = torch.tensor([1, 1, 1, 30, 30, 500])
    hessian = torch.ones_like(gradient)
    trees, outputs = grow_trees(columns, torch.arange(5), gradient, hessian, min_hessian)
    learner = BoostedTreesLearner(**trees.to_tensors(), output_weights=torch.eye(6))
    torch.testing.assert_close(learner(x), outputs.T)


@pytest.mark.parametrize("low", [0.0, 1.0000001, -3e38, 2e38])
def test_thresholds_separate_adjacent_floats(low):
    low = torch.tensor(low)
    high = low.nextafter(torch.tensor(torch.inf))
    threshold = BinnedColumns.from_rows(torch.stack([low, high])[:, None]).thresholds[0, 0]
    assert low <= threshold < high


@pytest.mark.parametrize("class_count", [0, 2, 5])
def test_boosted_trees_learn_steps_and_average_within_the_tree_limit(class_count, monkeypatch):
    steps = torch.arange(400) % max(class_count, 2)
    x = torch.stack([steps.float(), torch.randn(400)], 1)[torch.randperm(400)]
    target = ClassificationTarget(tuple(range(class_count))) if class_count else REGRESSION
    y = x[:, 0].long() if class_count else x[:, 0]
    targets = make_fold_targets(y, target)
    fits = BoostedTreesLearner.fit(x, targets)
    outputs = torch.stack([fit(x) for fit in fits], 1)
    out_of_fold_outputs = targets.select_out_of_fold(outputs) + targets.prior_outputs
    assert target.compute_metrics(y, out_of_fold_outputs)[target.metric] > 0.9

    for limit_in_folds, averaged_folds in (2.5, 2), (0.5, 1):
        monkeypatch.setattr(boosted_trees, "_MAX_TREES", int(limit_in_folds * fits[0].tree_count))
        mean = BoostedTreesLearner.average(fits)(x)
        torch.testing.assert_close(mean, outputs[:, :averaged_folds].mean(1), atol=1e-4, rtol=0)


def test_boosted_trees_converge_to_soft_targets():
    x = (torch.arange(200) % 2).float()[:, None]
    probabilities = torch.tensor([[0.7, 0.2, 0.1], [0.2, 0.2, 0.6]]).repeat(100, 1)
    targets = make_fold_targets(probabilities.argmax(1), ClassificationTarget((0, 1, 2)))
    soft_values = probabilities[:, None].repeat(1, FOLD_COUNT, 1)
    targets = replace(targets, prior=probabilities.mean(0), values=soft_values)
    learner = BoostedTreesLearner.average(BoostedTreesLearner.fit(x, targets))
    predicted = (learner(x) + targets.prior_outputs).softmax(1)
    torch.testing.assert_close(predicted, probabilities, atol=0.03, rtol=0)


def test_boosted_trees_ignore_the_labels_of_their_held_out_fold():
    x = torch.randn(200, 3)
    y = torch.randn(200)
    y[::FOLD_COUNT] = 1000  # fold 0
    targets = replace(make_fold_targets(y), prior=torch.zeros(1))
    max_outputs = [fit(x).abs().max() for fit in BoostedTreesLearner.fit(x, targets)]
    assert max_outputs[0] < 3 < min(max_outputs[1:])


def test_chunked_evaluation_of_many_trees_equals_their_sum():
    generator = torch.Generator().manual_seed(0)
    tree_count = 3000
    x = torch.randn(700, 5, generator=generator)
    threshold = torch.randn(tree_count, 2, generator=generator)
    leaf_values = torch.randn(tree_count, 3, generator=generator)
    output_weights = torch.randn(tree_count, 3, generator=generator)
    feature = torch.randint(5, (tree_count, 2), generator=generator)
    paths = torch.tensor([[1, 0], [-1, 1], [-1, -1]], dtype=torch.int8).repeat(tree_count, 1, 1)
    learner = BoostedTreesLearner(feature, threshold, paths, leaf_values, output_weights)

    left_at_root, left_at_child = (x[:, feature] <= threshold).unbind(2)
    right_values = leaf_values[:, 1].where(left_at_child, leaf_values[:, 2])
    tree_values = leaf_values[:, 0].where(left_at_root, right_values)
    torch.testing.assert_close(learner(x), tree_values @ output_weights, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_extra_trees_predict_the_shrunk_means_along_each_rows_path(seed, monkeypatch):
    monkeypatch.setattr(extra_trees, "_ROW_FRACTION", 1)
    monkeypatch.setattr(extra_trees, "_TREES_PER_FOLD", 2)
    torch.manual_seed(seed)
    x = torch.randn(80, 3).round(decimals=1)
    targets = make_fold_targets((x[:, 0] + x[:, 1] > 0).long(), ClassificationTarget((0, 1)))
    forest = ExtraTreesLearner.fit(x, targets)[0]
    residuals = targets.values[:, 0] - targets.prior

    def predict_row(row, feature, threshold):
        in_node = targets.fold != 0
        value = residuals[in_node].mean(0)
        node = 1
        while node < len(feature):
            goes_right = row[feature[node]] > threshold[node]
            in_child = in_node & ((x[:, feature[node]] > threshold[node]) == goes_right)
            assert in_child.sum() >= 3
            step = residuals[in_child].mean(0) - residuals[in_node].mean(0)
            value = value + step * in_node.sum() / (in_node.sum() + 5)
            in_node = in_child
            node = 2 * node + int(goes_right)
        return value

    trees = list(zip(forest.feature, forest.threshold, strict=True))
    expected = [sum(predict_row(row, *tree) for tree in trees) / 2 for row in x[:20]]
    torch.testing.assert_close(forest(x[:20]), torch.stack(expected))
    assert torch.stack(expected).std() > 0.2


def test_extra_trees_tolerate_a_shift_of_repeated_values():
    x = torch.randint(4, (200, 2)).float()
    forest = ExtraTreesLearner.fit(x, make_fold_targets(x[:, 0] * x[:, 1]))[0]
    assert forest(x).std() > 1
    assert forest(x + 0.01).equal(forest(x))
    assert forest(x - 0.01).equal(forest(x))


def test_word_pairs_give_the_squared_kernel_for_dense_and_sparse_rows():
    x = (torch.rand(6, 40) < 0.15) * torch.rand(6, 40)

    def build_pair_features(rows):
        buckets, products = hash_word_pairs(rows, 16)
        return torch.zeros(6, 2**19).scatter_add_(1, buckets, products)

    features = build_pair_features(x)
    assert features.equal(build_pair_features(SparseMatrix.from_dense(x)))
    expected = ((x @ x.T) ** 2 + x**2 @ (x**2).T) / 2
    torch.testing.assert_close(features @ features.T, expected)


def test_meta_learner_is_logistic_regression_with_non_negative_weights(monkeypatch):
    monkeypatch.setattr(meta_learner, "_L2_PENALTY", 1e-3)
    y = torch.randint(2, (400,))
    target = ClassificationTarget((0, 1))
    informative = torch.stack([y + torch.randn(400), 5 * y + 9 * torch.randn(400)])
    anticorrelated = torch.randn(400) - y
    margins = torch.cat([informative, anticorrelated[None]])
    terms = torch.stack([torch.zeros_like(margins), margins], 2)

    fit = meta_learner.MetaLearner.fit(terms, target.encode(y), target, torch.tensor([0.5, 0.5]))
    reference = LogisticRegression(alpha=1e-9).fit(informative.T, y)
    assert fit.weights[2] == 0
    probabilities = fit.predict(terms).softmax(1)
    np.testing.assert_allclose(probabilities, reference.predict_proba(informative.T), atol=0.01)


def test_meta_learner_does_not_amplify_rounding_errors():
    y = torch.arange(40) % 2
    target = ClassificationTarget((0, 1))
    encoded = target.encode(y)
    signal = encoded - 0.5
    rounding_errors = 1e-7 * signal
    terms = torch.stack([signal, rounding_errors])
    fit = meta_learner.MetaLearner.fit(terms, encoded, target, encoded.mean(0))
    test_terms = torch.stack([signal, -0.01 * signal])
    assert fit.predict(test_terms).argmax(1).equal(y)


def test_learner_with_a_negligible_share_is_pruned():
    strong, weak, negligible = torch.randn(3, 2000)
    targets = make_fold_targets(strong + 0.5 * weak + 0.01 * negligible)
    outputs = {"strong": strong, "negligible": negligible, "weak": weak}
    terms = {name: values[None, :, None] for name, values in outputs.items()}
    predictions = OutOfFoldPredictions(targets, dict.fromkeys(terms, ()), terms)
    assert list(predictions.prune_learners().fits) == ["strong", "weak"]
