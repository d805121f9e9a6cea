"""Search for the best mix, and keep its student."""

from pathlib import Path

from fairteach.baselines.registry import METHODS
from fairteach.fit.settings import Goal
from fairteach.gft.mix.search import search
from fairteach.gft.settings import SearchSettings
from fairteach.gft.stored import read_encoded_versions, write_mix


def main(
    known: list[Path],
    gft_tuned: SearchSettings,
    goal: Goal,
    l2: float,
    sees_group: bool,
    method: str,
    seed: int,
    model: Path,
    ablation: str | None,
    counterfactuals: Path | None = None,
) -> None:
    versions, encoder = read_encoded_versions(known, counterfactuals, sees_group=sees_group)
    swap = not (METHODS[method].real_only or ablation == "real_only")
    is_table = encoder is not None
    found = search(versions, goal, gft_tuned, l2=l2, seed=seed, swap=swap, spare_small=is_table)
    write_mix(model, method, found, goal, encoder)
