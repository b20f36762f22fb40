"""The configured data set: loading it, and splitting and transforming it for a run."""
