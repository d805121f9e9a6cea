"""The generator for images."""
