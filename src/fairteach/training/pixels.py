"""Moved to `training.tensors`. This file goes when its last importer has moved."""

from fairteach.training.tensors import CHUNK, Pixels, one_hot_groups, to_bytes, to_floats

__all__ = ["CHUNK", "Pixels", "one_hot_groups", "to_bytes", "to_floats"]
