"""What both generators for tables can do, and their files."""

from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from safetensors import SafetensorError

from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.training.loops import Arrays
from fairteach.training.storage import read_model, write_model

FORMAT = 1
File = str | PathLike[str]


class TableGenerator(Protocol):
    @property
    def groups(self) -> list[str]: ...

    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        """The rows as they would be in each of `groups`. In its own group, a row is the real one.

        A row's versions depend on its values, its group and the seed, and on no other row.
        """

    def save(self, path: File) -> None:
        """Weights, quantiles and common values, and no training row."""


def write_stored(path: File, kind: str, about: Any, arrays: Arrays, **details: Any) -> None:
    generator = {"format": FORMAT, "kind": kind, "about": about}
    write_model(Path(path), arrays, generator=generator, **details)


def read_stored(path: File, kind: str) -> tuple[Any, Arrays]:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        arrays, details = read_model(Path(path))
        version, found, about = (details["generator"][key] for key in ("format", "kind", "about"))
        newer = version > FORMAT
    except InputError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise damaged(path) from error
    if newer:
        raise InputError(f"{path} has format {version}. Upgrade fairteach to read it.")
    if found != kind:
        raise InputError(f"{path} holds a {found} generator, and a {kind} one is needed.")
    return about, arrays


def damaged(path: File) -> InputError:
    return InputError(f"{path} is no saved generator, or is damaged.")


def group_codes(rows: Table, groups: list[str]) -> np.ndarray:
    """Each row's position in a generator's `groups`."""
    codes = pd.Index(groups).get_indexer(pd.Index(rows.groups))[rows.group]
    if (codes < 0).any():
        raise InputError(
            f"The generator does not know the group `{rows.group_names[codes.argmin()]}`. It "
            f"knows: {', '.join(groups)}."
        )
    return codes
