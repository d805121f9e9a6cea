"""Fit the students of the fixed mixes, on a table."""

from pathlib import Path

from fairteach.baselines.registry import taught_methods
from fairteach.fit.students import MixedLogistic
from fairteach.gft.stored import read_encoded_versions, write_students


def main(
    known: list[Path], counterfactuals: Path, l2: float, sees_group: bool, model: Path
) -> None:
    versions, encoder = read_encoded_versions(known, counterfactuals, sees_group=sees_group)
    logistic = MixedLogistic(versions, l2)
    mixes = {name: m.mix for name, m in taught_methods(images=False).items() if m.mix}
    students = {name: logistic.fit(mix(versions.cell_sizes)) for name, mix in mixes.items()}
    write_students(model, students, encoder, {})
