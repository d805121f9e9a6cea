"""Draw a raw table from the known causal model."""

from pathlib import Path

from fairteach.data.simulate import simulate


def main(n_rows: int, raw: list[Path]) -> None:
    simulate(n_rows, seed=0).to_csv(raw[0], index=False)
