"""Saving, loading and running a trained model, without PyG, Lightning or a tree library."""
