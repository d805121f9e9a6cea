"""The steps from raw files to split rows, images or texts."""

import json
import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.columns import Columns
from fairteach.data.files import NO_OPTIONS, read_file
from fairteach.data.folder import Folder, folder_hash
from fairteach.data.groups import typo_notes
from fairteach.data.reading import read_raw_table, split_records, to_records
from fairteach.data.selection import group_rule, misspelt_groups, small_groups
from fairteach.data.settings import PARTS, Download, Layout, SplitSettings
from fairteach.data.simulate import simulate
from fairteach.data.storage import file_hash
from fairteach.data.table import FEATURE, assign_units, require_every_cell
from fairteach.embeddings import weights
from fairteach.embeddings.embedder import Embedder
from fairteach.errors import InputError, require
from fairteach.pipeline.data.catalogue import NamedImages, read_catalogue, to_rows, write_pixels
from fairteach.pipeline.data.causal_models import write_archive
from fairteach.pipeline.data.download import download
from fairteach.pipeline.data.egt_samples import captions, group_column, write_parts
from fairteach.pipeline.data.unsplit import constrained_rows, read_unsplit, write_unsplit

log = logging.getLogger(__name__)


def download_raw(
    spec: Download, names: list[str], folder: Path | None, earlier: Path, raw: list[Path]
) -> None:
    """Fetch a data set's raw files, unless `folder` or the `earlier` download has them."""
    download(spec, dict(zip(names, raw, strict=True)), folder, earlier)
    shutil.rmtree(earlier, ignore_errors=True)


def simulate_raw(count: int, raw: list[Path]) -> None:
    """Make a table, or a zip archive of small images, whose true counterfactuals are known."""
    if raw[0].suffix == ".zip":
        write_archive(raw[0], count)
    else:
        simulate(count, seed=0).to_csv(raw[0], index=False)


def fetch_backbone(model: str, role: str, names: list[str], files: list[Path]) -> None:
    """Put a pretrained model's files among the results, where jobs with no network find them."""
    if role == "judge":  # now, and not once the generator is trained
        require("pretrained", "The independent judge")
    weights.fetch(model, dict(zip(names, files, strict=True)))


def preprocess(raw: list[Path], layout: Layout, table: Path, summary: Path) -> None:
    """Keep a raw table's features, label and group, and nothing else.

    All rows are read once here, to find faults early and for the notes. That decides nothing.
    """
    cells = read_raw_table(raw, layout)
    records = to_records(cells, layout)
    write_unsplit(cells, layout, records, table)

    small = small_groups(records.label, records.group, layout.min_group)
    near = small_groups(records.label, records.group, 2 * layout.min_group).drop(small.index)
    typos = misspelt_groups(records.group)
    notes = cells.messages() + typo_notes(typos.values(), "the pipeline leaves it out")
    if len(small):
        notes.append(f"Not constrained: {', '.join(small)}. The pipeline leaves their rows out.")
    if len(near):
        notes.append(f"Left out of any split that trains on too few of them: {', '.join(near)}.")
    if len(small) or len(near):
        notes.append(f"A group must be known, and have {group_rule(layout.min_group)}.")
    for note in notes:
        log.warning("%s", note)
    facts = {
        "rows": int((~records.group.isin([*small.index, *typos])).sum()),
        "features": list(records.features),
        "notes": notes,
        "sha256": {path.name: file_hash(path) for path in raw},
    }
    summary.write_text(json.dumps(facts, indent=2))


def split(
    table: Path,
    split: SplitSettings,
    seed: int,
    known: Path,
    train: Path,
    validation: Path,
    test: Path,
) -> None:
    """Put each part in a file of its own, so that no teacher is even given the test rows.

    `known` has the training and validation rows together, in the source's order. They alone decide
    how each column is read and used, and which groups are kept.
    """
    raw, layout = read_unsplit(table)
    _, records, parts = split_records(raw, layout, split, seed)
    rows, kept, notes = constrained_rows(records, parts != "test", layout.min_group)
    for note in notes:
        log.warning("%s Their rows are left out.", note)
    parts = parts[kept]
    rows = replace(rows, features=_prepare_features(rows.features, parts))
    rows.take(parts != "test").write(known)
    for part, path in {"train": train, "validation": validation, "test": test}.items():
        rows_of_part = rows.take(parts == part)
        require_every_cell(rows_of_part, part)
        rows_of_part.write(path)


def split_samples(
    table: Path, min_group: int, split: SplitSettings, seed: int, parts: list[Path]
) -> None:
    """Split a table whose rows are to be generated whole: features, label and group.

    The label is just a column here, so a group needs `min_group` training rows of any label.
    """
    raw, layout = read_unsplit(table)
    _, records, part = split_records(raw, layout, split, seed)
    samples = _prepare_features(records.features, part).add_prefix(FEATURE)
    samples[FEATURE + layout.label] = records.label.astype("str")
    samples[group_column(layout)] = records.group
    samples["group"] = records.group

    sizes = samples["group"][part == "train"].value_counts()
    small = list(sizes.index[sizes < min_group])
    if small:
        log.warning("Left out, with under %d training rows: %s.", min_group, ", ".join(small[:12]))
    in_large_group = samples["group"].isin(sizes.index[sizes >= min_group])
    write_parts(samples.assign(part=part)[in_large_group], parts)


def _prepare_features(features: pd.DataFrame, parts: np.ndarray) -> pd.DataFrame:
    """Prepare the columns of all rows, in the way that the rows outside the test part ask for."""
    columns = Columns.fit(features[parts != "test"])
    for name, reason in columns.unused.items():
        log.warning("`%s` is left out: it is %s.", name, reason)
    return columns.apply(features)


def split_texts(
    text: str,
    group: str,
    shares: dict[str, float],
    split: SplitSettings,
    folder: Path | None,
    models: dict[str, str],
    parts: list[Path],
    raw: Path | None = None,
) -> None:
    """Split the user's texts in `raw`, or else Multi30k, and put `models` in the hub's cache."""
    require("pretrained", "The experiment on texts")
    for name in models.values():
        Embedder.open(name)
    if raw is None:
        write_parts(captions(shares, split.validation, folder), parts)
        return
    texts = _read_texts(raw, text, group)
    part = assign_units(texts["text"], split, seed=0)  # copies of a text stay in one part
    write_parts(texts.assign(part=part), parts)


def _read_texts(file: Path, text: str, group: str) -> pd.DataFrame:
    raw = read_file(file, NO_OPTIONS)
    if raw.name(text) == raw.name(group):
        raise InputError(f"`{text}` is both the text and the group. Choose two columns.")
    texts = pd.DataFrame({"text": raw.written(text).str.strip(), "group": raw.text(group)})
    complete = texts.replace("", None).dropna()
    if len(complete) < len(texts):
        log.warning("Left out %d rows with no text or no group.", len(texts) - len(complete))
    return complete


def list_images(
    raw: list[Path],
    table: str | None,
    part: str | None,
    subset_of: int | None,
    split: SplitSettings,
    catalogue: Path,
    summary: Path,
) -> None:
    """List a folder's images, with their attributes and parts."""
    cells = read_catalogue(Folder(*raw), split, table, part, subset=bool(subset_of))
    cells.to_parquet(catalogue)
    facts: dict[str, Any] = {
        "rows": len(cells),
        "sha256": {"the images and tables": folder_hash(*raw)},
    }
    if subset_of and len(cells) < subset_of:
        facts["subset_of"] = subset_of
    summary.write_text(json.dumps(facts, indent=2))


def crop_images(
    raw: list[Path], catalogue: Path, crop: int | None, side: int, pixels: list[Path], scale: Path
) -> None:
    """Crop and resize every image, once and on one scale. Each part gets a file of its own."""
    folder = Folder(*raw)
    index = pd.read_parquet(catalogue).index.to_frame()
    pixel_scale = NamedImages(folder, list(index["file"])).scale
    scale.write_text(json.dumps(asdict(pixel_scale)))
    for part, path in zip(PARTS, pixels, strict=True):
        names = list(index["file"][index["part"] == part])
        log.info("%s: %d images", part, len(names))
        write_pixels(folder, names, crop, side, path, pixel_scale)


def label_images(catalogue: Path, label_by: str, group_by: str, rows: list[Path]) -> None:
    """Choose the label and the group among the images' attributes."""
    cells = pd.read_parquet(catalogue)
    table = to_rows(cells, label_by, group_by)
    for part, path in zip(PARTS, rows, strict=True):
        rows_of_part = table.take(cells.index.get_level_values("part") == part)
        require_every_cell(rows_of_part, part)
        rows_of_part.write(path)
