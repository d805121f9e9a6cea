"""Writing the generated samples that were kept, as their file had them."""

import gzip
import zipfile
from pathlib import Path

import numpy as np

from fairteach.api.sample_files import SampleFile, SampleFiles
from fairteach.data.files import GZIP, JSON_LINES, Conventions, read_file
from fairteach.data.frames import is_empty
from fairteach.data.image_table import FILE, LEVELS, SPLIT
from fairteach.data.images import ARRAY_SUFFIXES, ImageSet, read_arrays
from fairteach.data.output import (
    require_replaceable,
    require_table_name,
    whole_file,
    whole_folder,
    write_csv,
    write_table,
)
from fairteach.errors import InputError


def check_output(out: Path, files: SampleFiles) -> None:
    """Refuse an output that does not suit the samples, or that would replace or join an input."""
    for path in files.paths:
        if out.resolve().is_relative_to(path.resolve()):
            raise InputError(f"--out would change {path}, which is an input. Choose another name.")
    generated = files.generated
    ending = out.suffix.lower()
    if generated.table.images is not None:
        if out.is_file() or ending == ".zip" or any(out.glob("[!.]*")):
            raise InputError(f"For images, --out must be a new or empty folder, and {out} is not.")
        require_replaceable(out, [])
    elif out.is_dir():
        raise InputError(f"--out must name a file, and {out} is a folder.")
    elif generated.array is not None:
        if ending not in ARRAY_SUFFIXES:
            raise InputError(f"--out must end in .npy or .npz, and is {out.name}.")
    elif not (ending in JSON_LINES and _is_json_lines(generated.path)):
        require_table_name(out)


def write_samples(out: Path, files: SampleFiles, positions: np.ndarray) -> list[str]:
    """Write the generated samples at these positions, and give a note on any that had to change."""
    generated = files.generated
    if generated.table.images is not None:
        with whole_folder(out, []) as unfinished:
            _write_images(generated.table.images, positions, unfinished)
        return []
    with whole_file(out, *files.paths) as unfinished:
        if generated.array is not None:
            return _write_array(generated, positions, unfinished, out)
        if out.suffix.lower() in JSON_LINES:
            _write_json_lines(generated, positions, unfinished)
            return []
        rows = generated.table.original().take(positions)
        return write_table(rows, unfinished, out, generated.path, generated.table.separator)


def _is_json_lines(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(JSON_LINES)


def _write_images(images: ImageSet, positions: np.ndarray, folder: Path) -> None:
    """Copy the files into their subfolders, and their rows of the folder's table if it has one."""
    for position in positions:
        path = folder / images.names.iloc[position]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(images.read(position))
    rows = images.table.cells.iloc[positions]
    if not {FILE, SPLIT, *LEVELS}.issuperset(rows):
        write_csv(rows, folder / "metadata.csv", exact=True)


def _write_array(file: SampleFile, positions: np.ndarray, path: Path, out: Path) -> list[str]:
    """Write the rows in their own shape. An .npz file gets their columns too."""
    array, columns = read_arrays(file.path)
    if file.described_by is not None:
        columns = {name: file.table.written(name).to_numpy(str) for name in file.table.cells}
    if out.suffix.lower() == ".npy":
        with path.open("wb") as output:
            np.save(output, array[positions], allow_pickle=False)
        lost = f"{out.name} has the samples alone. An .npz file gets their columns too."
        return [lost] if columns else []

    name = "samples"
    while name in columns:
        name += "_"
    with zipfile.ZipFile(path, "w") as archive:  # `savez` cannot take a column called `file`
        for member, values in {name: array, **columns}.items():
            with archive.open(f"{member}.npy", "w", force_zip64=True) as output:
                np.lib.format.write_array(output, values[positions], allow_pickle=False)
    return []


def _write_json_lines(file: SampleFile, positions: np.ndarray, path: Path) -> None:
    """Copy the lines themselves, so that chats and nested values keep their form."""
    content = file.path.read_bytes()
    if content.startswith(GZIP):
        content = gzip.decompress(content)
    lines = [line for line in content.splitlines() if line.strip()]
    # The table's rows are numbered without the lines whose values are all empty.
    every_row = read_file(file.path, file.table.dialect, conventions=Conventions()).cells
    is_filled = ~np.all([is_empty(column) for _, column in every_row.items()], axis=0)
    kept = np.flatnonzero(is_filled)[file.table.cells.index[positions]]
    path.write_bytes(b"".join(lines[number] + b"\n" for number in kept))
