"""Synthetic graphs, the papers' benchmarks, users' files, and their splits."""
