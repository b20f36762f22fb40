"""Reading users' tables, encoding their columns, and writing results.

`reading` loads a file or a data frame as a :class:`~.table.Table`. `parsing` converts its columns
to ids, edges, labels and numbers. `features` fits an :class:`~.encoding.Encoding` to the remaining
columns. `sources` combines these steps into a graph, and `writing` saves a model's outputs.

Invalid input raises :class:`~s3gcl_plugin.errors.InputError`. Every inference that a user might not
expect is logged. Reading a table does not import torch.
"""
