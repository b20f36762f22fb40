"""Fitting, serving and refining on a user's graph, for the `s3gcl` command and the estimators."""
