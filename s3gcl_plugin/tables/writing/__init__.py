"""Converting the outputs of a model to tables, and writing tables to files."""
