"""Where a data set comes from, how it is read and how it is split."""

import re
from dataclasses import dataclass, field

from fairteach.bounds import FRACTION, NOT_EMPTY


@dataclass(frozen=True, kw_only=True)
class Download:
    sha256: dict[str, str] = field(metadata=NOT_EMPTY)
    """File name → checksum. The files' rows are joined in this order."""
    wheel: str | None = None
    url: str | None = None
    private: bool = False

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in self.sha256):
            raise ValueError("the names under sha256 must be plain file names, with no spaces")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to turn delimited text into features, a label and groups."""

    label: str
    group: str
    features: list[str] = field(metadata=NOT_EMPTY)
    separator: str = field(default=",", metadata={"min_length": 1, "max_length": 1})
    header: list[str] | None = None
    comment: str | None = field(default=None, metadata={"min_length": 1, "max_length": 1})
    replace: dict[str, str] = field(default_factory=dict)
    keep: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    test: float = field(metadata=FRACTION)
    validation: float = field(metadata=FRACTION)
