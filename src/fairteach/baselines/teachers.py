"""The training steps by which a method of the registry teaches a network."""

from pathlib import Path

from fairteach.baselines.registry import METHODS
from fairteach.data.storage import read_model
from fairteach.gft.policy.engines import by_policy
from fairteach.gft.policy.estimators import make_policy
from fairteach.gft.students import NetworkStudent, TensorVersions
from fairteach.gft.training import Steps, by_mix
from fairteach.metrics.classification import Criterion
from fairteach.training.state import load_arrays


def taught_by(
    method: str,
    teacher: list[Path],
    student: NetworkStudent,
    versions: TensorVersions,
    criterion: Criterion,
) -> Steps:
    """Return the steps that teach by a method. `teacher` has its stored teacher, if it has one."""
    if mix := METHODS[method].mix:
        return by_mix(student, versions, mix(versions.cell_sizes))
    arrays, _ = read_model(teacher[0])
    if METHODS[method].teacher == "search":
        return by_mix(student, versions, arrays["mix"])
    policy = make_policy(versions.n_groups, hidden=len(arrays["policy/0.bias"]))
    load_arrays({"policy": policy}, arrays)
    return by_policy(student, versions, policy, criterion)
