"""Split a table whose rows are to be generated whole: features, label and group."""

import logging
from pathlib import Path

from fairteach.data.columns import Columns
from fairteach.data.reading import read_raw_table, split_records
from fairteach.data.settings import Layout, SplitSettings
from fairteach.data.table import FEATURE
from fairteach.pipeline.data.egt_samples import group_column, write_parts

log = logging.getLogger(__name__)


def main(
    raw: list[Path],
    layout: Layout,
    min_group: int,
    split: SplitSettings,
    seed: int,
    parts: list[Path],
) -> None:
    _, records, part = split_records(read_raw_table(raw, layout), layout, split, seed)
    columns = Columns.fit(records.features[part != "test"])
    for name, reason in columns.unused.items():
        log.warning("`%s` is left out: it is %s.", name, reason)
    rows = columns.apply(records.features).add_prefix(FEATURE)
    rows[FEATURE + layout.label] = records.label.astype("str")
    rows[group_column(layout)] = rows["group"] = records.group

    counts = rows["group"][part == "train"].value_counts()
    if small := list(counts.index[counts < min_group]):
        log.warning("Left out, with under %d training rows: %s.", min_group, ", ".join(small[:12]))
    large = rows["group"].isin(counts.index[counts >= min_group])
    write_parts(rows.assign(part=part)[large], parts)
