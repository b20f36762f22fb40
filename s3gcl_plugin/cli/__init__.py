"""The commands. Each imports its heavy dependencies when it runs, so that `--help` is fast."""
