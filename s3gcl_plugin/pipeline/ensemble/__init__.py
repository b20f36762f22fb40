"""The stacking ensemble (Wolpert 1992): base learners, combined by a linear meta-learner.

Each base learner is fitted once per cross-validation fold, and the meta-learner is fitted on their
out-of-fold predictions. The graph branch reads edges and labels. The feature branch is distilled
from it, and predicts cold-start nodes from their features alone. The scores come from
`cross_validation`, which repeats the whole fit, so a learner needs no code to keep them unbiased.

To add an input, add an entry to `inputs.INPUT_SPECS`. To fit a base learner on it, add one to a
table in `specs`. A new learner class is a file in `learners`, listed in `LEARNER_CLASSES`.

In shapes, N counts nodes, n training nodes, F columns, C outputs, and T terms of the weighted sum.
"""
