"""The built-in components, in the forms that GraphGym's registries expect."""
