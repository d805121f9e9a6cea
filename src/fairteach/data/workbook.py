"""The rows of a sheet of Excel or OpenDocument.

The parser lays a sheet out whole, so one stray cell in a far corner asks it for gigabytes, and it
aborts when it gets none. It therefore runs in a process of its own, with a limit on its memory.
"""

import json
import subprocess
import sys
from collections.abc import Iterator

from fairteach.data import workbook_process
from fairteach.data.settings import HEAD, Dialect, Limits

MEMORY = 1200 * 2**20  # and 100 bytes for each of the file's


def sheet_rows(
    content: bytes,
    dialect: Dialect,
    usual: Dialect,
    limits: Limits,
    notes: list[str],
    *,
    percent: bool,
) -> Iterator[list[str]]:
    """With `percent`, a column that shows 0.5 as 50% is given as it is shown."""
    memory = MEMORY + 100 * len(content)
    request = {
        "sheet": dialect.sheet,
        "usual": usual.sheet,
        "percent": percent,
        "memory": memory,
        "unpacked": max(limits.size, 200 * len(content)),
        "size": limits.size,
        "cells": limits.cells,
    }
    command = [sys.executable, "-P", workbook_process.__file__, json.dumps(request)]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    if done.returncode:
        raise ValueError(
            f"it is damaged, or needs more than the limit of {memory // 2**20:,} MB of memory. "
            "A stray cell far from the table does that: delete it, or save the sheet as CSV."
        )
    *rows, last = done.stdout.splitlines()
    facts = json.loads(last)
    if "error" in facts:
        raise ValueError(facts["error"])
    limits.require(
        rows=len(rows) - HEAD, columns=facts["columns"], cells=facts["cells"], size=facts["size"]
    )
    notes.append(facts["note"])
    return map(json.loads, rows)
