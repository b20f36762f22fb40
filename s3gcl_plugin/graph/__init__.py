"""Sparse operators, nearest neighbours and other algorithms on one graph."""
