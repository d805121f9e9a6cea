"""Draw a zip archive of small images with known counterfactuals."""

from pathlib import Path

from fairteach.data.sources.drawn import write_archive


def main(count: int, raw: list[Path]) -> None:
    write_archive(raw[0], count)
