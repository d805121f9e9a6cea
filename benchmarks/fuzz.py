"""Seeded mutation of tables, images and label expressions. Only an InputError may come of them.

    python benchmarks/fuzz.py --seconds 600
    python benchmarks/fuzz.py --first 1234 --cases 1    # that case again

It exits with 1 after any other exception, any warning, or a case that takes over ten CPU seconds.
"""

import argparse
import gzip
import io
import random
import sys
import time
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image
from pyarrow import parquet
from pydantic import TypeAdapter

from fairteach.data.column_types import ColumnType
from fairteach.data.files import Conventions, read_file
from fairteach.data.folder import Folder
from fairteach.data.reading import Reading, read_raw_table, split_records
from fairteach.data.selection import compared_values, groups_of, joint_names, label_of
from fairteach.data.settings import Dialect, Layout, SplitSettings
from fairteach.errors import InputError
from fairteach.pipeline.data.catalogue import crop, read_catalogue, to_rows

SPLIT = SplitSettings(test=0.25, validation=0.2)
COLUMNS = {
    "y": ["0", "1"],
    "g": ["a", "b", "B", "c d"],
    "pay": ["1200.5", "-3", "0", "7e3", "12", "88.25", "1,234.5", "$5"],
    "share": ["5%", "50%", "0"],
    "day": ["2024-01-31", "13/02/2024 3:00 PM", "Feb 1, 24", "2023-05-01T10:00:00+02:00"],
    "wait": ["3 days", "90 min", "1:00:00"],
    "ok": ["True", "false"],
    "code": ["1.1", "1.10", "2"],
}
PIECES = [
    *"\"',;|\t\n\r %$€-+.eE()[]{}\\*?^=<>!#:/\0\x1c\x85\xa0\u2028\ufeff\u2212",
    *"\u0130\xdf\xb2\u0663\uff11",
    *["", "NA", "nan", "inf", "1e999", "9" * 400, "-1", "007", "Total", "True", "None", "NaT"],
    *["0000-00-00", "9999-12-31", "31/02/2024", "0001-01-01T00:00+23", "2024-01-01 25:61"],
    *["999999999 days", "1 Janx 99", "99999:00:00", ">=", "==", "!=", "1.000", "1,5", "y", "g"],
]
TYPED = [
    pa.array([2**64 - 1, None], pa.uint64()),
    pa.array([np.inf, np.nan], pa.float32()),
    pa.array(np.float16([0.1, 2])),
    pa.array([2**62, -(2**62)], pa.timestamp("us", "Asia/Tokyo")),
    pa.array([2**31 - 1, 0], pa.date32()),
    pa.array([2**62, None], pa.duration("s")),
    pa.array([1, 5], pa.time64("ns")),
    pa.array([1, None], pa.decimal128(30, 5)),
    pa.array([b"\xff", b"ab"]),
    pa.array([b"ab", None], pa.binary(2)),
    pa.array([None, None]),
    pa.array([[], None], pa.list_(pa.string())),
    pa.array([[[1], []], [None]]),
    pa.array([[1.5, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    pa.array([{"a": "x", "b": [1]}, None]),
    pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
    pa.array([3, None]).dictionary_encode(),
    pa.array(["x", None]).dictionary_encode(),
]
IMAGES = [
    *(("PNG", mode) for mode in ["1", "L", "LA", "P", "RGBA", "I;16"]),
    *(("TIFF", mode) for mode in ["F", "I", "I;16", "CMYK", "RGBA"]),
    *[("JPEG", "RGB"), ("GIF", "P"), ("BMP", "RGB"), ("WEBP", "RGBA"), ("PPM", "I")],
]


def mutated_text(text: str, rng: random.Random) -> str:
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 0, 1, 4, 99])
        text = text[:start] + rng.choice(PIECES) + text[end:]
    return text


def mutated_bytes(content: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.1:
        return content[: rng.randint(0, len(content))]
    changed = bytearray(content or b" ")
    for _ in range(rng.choice([1, 1, 2, 8])):
        changed[rng.randrange(len(changed))] = rng.choice([0, 127, 255, rng.randrange(256)])
    return bytes(changed)


def sometimes(chance: float, change: Callable, value: object, rng: random.Random):
    return change(value, rng) if rng.random() < chance else value


def a_table(rng: random.Random) -> pd.DataFrame:
    names = ["y", "g", *rng.choices(list(COLUMNS)[2:], k=rng.randint(0, 3))]
    rows, columns = rng.choice([0, 1, 3, 12, 12, 30]), []
    for name in names:
        values = rng.choices(PIECES, k=2) if rng.random() < 0.1 else COLUMNS[name]
        chance = rng.choice([0, 0, 0.05, 0.5])
        cells = [sometimes(chance, mutated_text, rng.choice(values), rng) for _ in range(rows)]
        columns.append(pd.Series(cells, name=sometimes(0.03, mutated_text, name, rng), dtype="str"))
    return pd.concat(columns, axis=1)


def as_text(rng: random.Random) -> tuple[str, bytes]:
    text = a_table(rng).to_csv(sep=rng.choice(",,;\t|"), index=False)
    text = sometimes(0.3, mutated_text, text, rng)
    content = text.encode(rng.choice(["utf-8"] * 4 + ["utf-16", "cp1252"]), "replace")
    if packed := rng.random() < 0.1:
        content = gzip.compress(content, mtime=0)
    return "t.csv.gz" if packed else "t.csv", sometimes(0.2, mutated_bytes, content, rng)


def as_parquet(rng: random.Random) -> tuple[str, bytes]:
    frame = a_table(rng)
    frame = frame.loc[:, ~frame.columns.duplicated()]
    table = pa.Table.from_pandas(frame.rename_axis(rng.choice([None, "key"])))
    for values in rng.choices(TYPED, k=2):
        rows = pa.array(rng.choices([0, 1], k=len(table)), pa.int8())
        table = table.append_column(rng.choice(["pay", "x", "x.y", ""]), values.take(rows))
    parquet.write_table(table, file := io.BytesIO(), compression=rng.choice(["none", "snappy"]))
    return "t.parquet", sometimes(0.5, mutated_bytes, file.getvalue(), rng)


def as_workbook(rng: random.Random) -> tuple[str, bytes]:
    frame = a_table(rng).replace("[\x00-\x1f]", "", regex=True)
    frame = frame.set_axis(frame.columns.str.replace("[\x00-\x1f]", "", regex=True), axis=1)
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as book:
        frame.to_excel(book, sheet_name="s", startrow=rng.randint(0, 2))
        for cell in book.sheets["s"]["A"]:
            cell.number_format = rng.choice(["0%", "0%", "0%", "yyyy-mm-dd"])
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(changed := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, sometimes(0.1, mutated_bytes, old.read(name), rng))
    return "t.xlsx", sometimes(0.1, mutated_bytes, changed.getvalue(), rng)


def an_expression(rng: random.Random) -> str:
    name, sign = rng.choice(list(COLUMNS)), rng.choice(["=", "==", "!=", ">", ">=", "<", " <= "])
    value = rng.choice(rng.choice([COLUMNS[name], PIECES]))
    value = "\udcff" if rng.random() < 0.02 else value  # from a shell in another encoding
    return sometimes(0.3, mutated_text, rng.choice([name, *[f"{name}{sign}{value}"] * 3]), rng)


def some_options(rng: random.Random) -> dict[str, object]:
    options = {
        "separator": rng.choice(",; ^]\\-e"),
        "header": False,
        "comment": rng.choice("#|^y"),
        "encoding": rng.choice(["utf-8", "utf-16", "cp1250", "hex", "idna", "nonsense", "\0"]),
        "decimal": rng.choice(".,"),
        "na": rng.choices(PIECES, k=2),
        "categorical": [rng.choice(list(COLUMNS))],
        "sheet": rng.choice(["s", 1, 0, "\0"]),
    }
    return {name: value for name, value in options.items() if rng.random() < 0.04}


def try_table(rng: random.Random, folder: Path) -> None:
    """As `audit`, `teach` and `predict` read a file."""

    def saved() -> Path:
        name, content = rng.choices([as_text, as_parquet, as_workbook], [14, 5, 1])[0](rng)
        (folder / name).write_bytes(content)
        return folder / name

    path, options = saved(), some_options(rng)
    raw = read_file(path, Dialect(**options))
    assert len(raw.original()) == len(raw.cells)
    for name in raw.cells:
        with suppress(InputError):
            raw.column(name)
    raw.messages()
    with suppress(InputError):
        layout = Layout(label="y", group="g", split_by=rng.choice([None, "g"]), **options)
        split_records(read_raw_table([path], layout), layout, SPLIT, seed=0)
    reading = TypeAdapter(Reading).validate_json(TypeAdapter(Reading).dump_json(Reading.of(raw)))
    if rng.random() < 0.2:
        types = {"pay": ColumnType("numbers"), "day": ColumnType("text")}
        reading = Reading(
            types, rng.random() < 0.5, Conventions(percent_as_shown=False, tidy=False)
        )
    with suppress(InputError):
        new = reading.read(saved(), Dialect())
        for name in new.cells:
            with suppress(InputError):
                new.column(name)
                new.values(name)


def try_expressions(rng: random.Random, folder: Path) -> None:
    cells = {name: rng.choices([*values, ""], k=12) for name, values in COLUMNS.items()}
    cells[rng.choice(list(COLUMNS))] = rng.choices(rng.choices(PIECES, k=2), k=12)
    pd.DataFrame(cells).to_csv(folder / "t.csv", index=False)
    raw = read_file(folder / "t.csv", Dialect(separator=","))
    for _ in range(10):
        with suppress(InputError):
            label_of(raw, an_expression(rng), rng.choice(["label", "prediction"]))
        with suppress(InputError):
            groups = [an_expression(rng) for _ in range(rng.randint(1, 2))]
            joint_names(groups_of(raw, groups, new_rows=rng.random() < 0.5))
            compared_values(raw, groups)


def try_image(rng: random.Random, folder: Path) -> None:
    kind, mode = rng.choice(IMAGES)
    grey = np.frombuffer(rng.randbytes(12 * 9), np.uint8).reshape(12, 9)
    Image.fromarray(grey).convert(mode).save(file := io.BytesIO(), kind)
    pixels = crop(mutated_bytes(file.getvalue(), rng), rng.choice([None, 5]), 8)
    assert (pixels.shape, pixels.dtype) == ((8, 8, 3), np.uint8)


def try_archive(rng: random.Random, folder: Path) -> None:
    name, table = rng.choice(
        [
            ("labels.csv", "file,y,g\n1.png,1,a\n2.png,0,b\n"),
            ("list_attr_celeba.txt", "2\ny g\n1.png 1 -1\n2.png -1 1\n"),
        ]
    )
    files = {name: table, "list_eval_partition.txt": "1.png 0\n2.png 2\n", "1.png": "", "2.png": ""}
    packing = rng.choice([zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
    with zipfile.ZipFile(file := io.BytesIO(), "w", packing) as archive:
        for member, text in files.items():
            archive.writestr(
                zipfile.ZipInfo(member), sometimes(0.4, mutated_text, text, rng), packing
            )
    (folder / "t.zip").write_bytes(sometimes(0.5, mutated_bytes, file.getvalue(), rng))
    to_rows(read_catalogue(Folder(folder / "t.zip"), SPLIT), "y", "g")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--cases", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("error")
    deadline, outcomes, faults = time.monotonic() + arguments.seconds, Counter(), Counter()
    with TemporaryDirectory() as folder:
        for seed in islice(count(arguments.first), arguments.cases):
            if time.monotonic() > deadline:
                break
            rng, start = random.Random(seed), time.process_time()
            (case,) = rng.choices(
                [try_table, try_expressions, try_image, try_archive], [8, 1, 8, 3]
            )
            try:
                case(rng, Path(folder))
                outcomes[f"{case.__name__}: read"] += 1
            except InputError:
                outcomes[f"{case.__name__}: refused"] += 1
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [frame for frame in frames if "fairteach" in frame.filename] or frames
                place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno} {type(error).__name__}"
                if not faults[place]:
                    print(f"case {seed}: {place}: {str(error)[:200]!r}", flush=True)
                faults[place] += 1
            if time.process_time() - start > 10:
                faults[f"case {seed} is slow"] += 1
    print(dict(sorted(outcomes.items())))
    print(f"{outcomes.total():,} cases passed. Faults: {dict(faults) or 'none'}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
