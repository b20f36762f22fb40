"""The HTML report of a saved model, an experiment or a grid, built from their files."""
