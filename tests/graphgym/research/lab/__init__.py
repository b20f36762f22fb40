"""A research package in the style of GraphGPS. It imports PyG, but not s3gcl-plugin."""

from lab import components, config, loader, loop  # noqa: F401
