"""The settings of params.yaml, their defaults and the presets."""
