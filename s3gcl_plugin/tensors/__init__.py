"""Tensor utilities: sparse products, seeded sampling, ridge regression and resource limits."""
