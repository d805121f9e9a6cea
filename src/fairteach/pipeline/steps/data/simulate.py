"""Draw a raw table from the known causal model."""

from pathlib import Path

from fairteach.data.simulate import simulate


def main(count: int, raw: list[Path]) -> None:
    simulate(count, seed=0).to_csv(raw[0], index=False)
