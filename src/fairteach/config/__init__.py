"""The settings: their schema, defaults and presets."""
