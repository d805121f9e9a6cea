"""Fetch and split the texts, and put both pretrained models in the hub's cache."""

import logging
from pathlib import Path

import pandas as pd

from fairteach.data.files import NO_OPTIONS, read_file
from fairteach.data.settings import SplitSettings
from fairteach.data.splits import assign_units
from fairteach.embeddings import weights
from fairteach.errors import InputError
from fairteach.pipeline.data.download import captions
from fairteach.pipeline.data.egt_samples import write_parts

log = logging.getLogger(__name__)


def main(
    raw: list[Path],
    text: str,
    group: str,
    shares: dict[str, float],
    split: SplitSettings,
    folder: Path | None,
    models: dict[str, str],
    parts: list[Path],
) -> None:
    """`raw` is the user's own table, or else empty."""
    weights.require_extra()
    for name in models.values():
        weights.checksum(weights.locate(name), name)
    if raw:
        write_parts(own_texts(raw[0], text, group, split), parts)
    else:
        write_parts(captions(shares, split.validation, folder), parts)


def own_texts(file: Path, text: str, group: str, split: SplitSettings) -> pd.DataFrame:
    """Copies of a text stay in one part."""
    raw = read_file(file, NO_OPTIONS)
    if raw.name(text) == raw.name(group):
        raise InputError(f"`{text}` is both the text and the group. Choose two columns.")
    texts = pd.DataFrame({"text": raw.cells[raw.name(text)].str.strip(), "group": raw.text(group)})
    whole = texts.replace("", None).dropna()
    if len(whole) < len(texts):
        log.warning("Left out %d rows with no text or no group.", len(texts) - len(whole))
    return whole.assign(part=assign_units(whole["text"], split, seed=0))
