"""Moved to `training.tensors`. This file goes when its last importer has moved."""

from fairteach.training.tensors import Parts, load_arrays, to_arrays

__all__ = ["Parts", "load_arrays", "to_arrays"]
