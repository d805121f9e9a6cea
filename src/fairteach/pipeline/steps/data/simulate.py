"""Make a raw table, or a zip archive of small images, whose true counterfactuals are known."""

from pathlib import Path

from fairteach.data.simulate import simulate
from fairteach.pipeline.data.drawn import write_archive


def main(count: int, raw: list[Path]) -> None:
    if raw[0].suffix == ".zip":
        write_archive(raw[0], count)
    else:
        simulate(count, seed=0).to_csv(raw[0], index=False)
