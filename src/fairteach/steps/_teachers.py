"""From a method's name, and its stored teacher if it has one, to the steps that teach by it."""

from functools import partial
from pathlib import Path

from fairteach.baselines.fixed_mixes import FIXED_MIXES
from fairteach.metrics.classification import Criterion
from fairteach.storage import read_model
from fairteach.teaching.courses import Steps, by_mix
from fairteach.teaching.episode import make_policy
from fairteach.teaching.student import Student
from fairteach.teaching.tensor_lesson import TensorLesson
from fairteach.teaching.torch_engine import TorchEngine
from fairteach.torch_state import load_arrays


def taught_by(
    method: str, teacher: list[Path], student: Student, lesson: TensorLesson, criterion: Criterion
) -> Steps:
    if method in FIXED_MIXES:
        return by_mix(student, lesson, FIXED_MIXES[method](lesson.cell_sizes))
    arrays = read_model(teacher[0])[0]
    if method != "gft":
        return by_mix(student, lesson, arrays["mix"])
    policy = make_policy(lesson.n_groups, hidden=len(arrays["policy/0.bias"]))
    load_arrays({"policy": policy}, arrays)
    engine = TorchEngine(lesson, student.settings, criterion, student.compute)
    return partial(engine.steps, student, policy.to(lesson.device))
