"""Ranges for the fields of settings classes, as `field(metadata=...)`.

Settings are plain dataclasses, so that training needs no pydantic. `config` enforces the ranges.
"""

POSITIVE = {"gt": 0}
NOT_NEGATIVE = {"ge": 0}
FRACTION = {"gt": 0, "lt": 1}
BELOW_ONE = {"ge": 0, "lt": 1}
NOT_EMPTY = {"min_length": 1}
ONE_CHARACTER = {"min_length": 1, "max_length": 1}
