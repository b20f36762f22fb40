"""The plugin host: plugin discovery, config loading and validation, and process management."""
