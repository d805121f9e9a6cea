"""From a method's name, and its stored teacher if it has one, to the steps that teach by it."""

from pathlib import Path

from fairteach.baselines.registry import METHODS
from fairteach.metrics.classification import Criterion
from fairteach.teaching.policy.episode import make_policy
from fairteach.teaching.policy.torch_engine import by_policy
from fairteach.teaching.students.network import Student
from fairteach.teaching.students.training import Steps, by_mix
from fairteach.teaching.tensor_versions import TensorVersions
from fairteach.training.state import load_arrays
from fairteach.training.storage import read_model


def taught_by(
    method: str,
    teacher: list[Path],
    student: Student,
    versions: TensorVersions,
    criterion: Criterion,
) -> Steps:
    if mix := METHODS[method].mix:
        return by_mix(student, versions, mix(versions.cell_sizes))
    arrays = read_model(teacher[0])[0]
    if METHODS[method].teacher == "search":
        return by_mix(student, versions, arrays["mix"])
    policy = make_policy(versions.n_groups, hidden=len(arrays["policy/0.bias"]))
    load_arrays({"policy": policy}, arrays)
    return by_policy(student, versions, policy, criterion)
