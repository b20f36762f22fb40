"""The input formats of a graph: tables, arrays, graph files and Python objects."""
