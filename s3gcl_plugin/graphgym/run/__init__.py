"""Running an experiment: its data loaders, its training and its output directory."""
