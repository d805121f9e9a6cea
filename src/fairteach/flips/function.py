"""This module goes once `fairteach/__init__.py` names `flips.flip_test`."""

from fairteach.flips.flip_test import flip_test

__all__ = ["flip_test"]
