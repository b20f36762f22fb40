"""Layers: spectral filters, and the parts of momentum contrast."""
