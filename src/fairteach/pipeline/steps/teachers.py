"""The steps that train the teachers: the paper's policy, and our search for a mix.

On a table a teacher's file holds its logistic student too. On images a teacher learns on frozen
features, which are a table like any other, unless it is given whole `networks` to teach.
A search on a table needs no torch, so what does is imported where it is used.
"""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from fairteach.baselines.registry import METHODS, taught_methods
from fairteach.data.storage import write_model
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.fit.students import MixedLogistic
from fairteach.gft.mix.search import search
from fairteach.gft.settings import SearchSettings, TeacherSettings
from fairteach.gft.stored import read_encoded_versions, write_mix, write_students
from fairteach.training.checkpoints import Checkpointer


def fit_fixed_mixes(
    known: list[Path], counterfactuals: Path, l2: float, sees_group: bool, model: Path
) -> None:
    """Fit the students of the fixed mixes, on a table."""
    versions, encoder = read_encoded_versions(known, counterfactuals, sees_group=sees_group)
    logistic = MixedLogistic(versions, l2)
    students = {}
    for name, method in taught_methods(images=False).items():
        if method.mix:
            students[name] = logistic.fit(method.mix(versions.cell_sizes))
    write_students(model, students, encoder, {})


def learn_policy(
    gft: TeacherSettings,
    goal: Goal,
    sees_group: bool,
    method: str,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
    known: list[Path] | None = None,
    counterfactuals: Path | None = None,
    train_images: list[Path] | None = None,
    validation_images: list[Path] | None = None,
    networks: dict[str, Any] | None = None,
) -> None:
    """Train the paper's teacher.

    It teaches a linear student on the `known` rows: the training part, then the validation part.
    With no `known` rows, it teaches whole `networks`.
    """
    from fairteach.gft.policy.teacher import LinearTeacher, NetworkTeacher
    from fairteach.gft.students import read_image_versions, read_images
    from fairteach.pipeline.steps.students import WholeNetworks
    from fairteach.training.device import device_name

    settings = gft.as_published() if METHODS[method].as_published else gft
    if known is None:
        images = {"train": train_images, "validation": validation_images}
        whole = TypeAdapter(WholeNetworks).validate_python(images | (networks or {}))
        compute = whole.hardware.choose()
        train = read_image_versions(whole.train, compute, mirror=whole.mirror)
        validation = read_images(whole.validation, compute)
        network_teacher = NetworkTeacher(
            train, validation, settings, whole.student, goal, compute, seed
        )
        network_teacher.learn(checkpointer)
        write_model(model, network_teacher.state(), device=device_name(compute.device))
        return

    versions, encoder = read_encoded_versions(known, counterfactuals, sees_group=sees_group)
    teacher = LinearTeacher(versions, len(Table.read(known[1])), settings, goal, seed)
    teacher.learn(checkpointer)
    write_students(model, {method: teacher.student}, encoder, teacher.state())


def search_mix(
    known: list[Path],
    gft_tuned: SearchSettings,
    goal: Goal,
    l2: float,
    sees_group: bool,
    method: str,
    ablation: str | None,
    on_images: bool,
    seed: int,
    model: Path,
    counterfactuals: Path | None = None,
) -> None:
    """Search for the best mix, and keep its linear student."""
    versions, encoder = read_encoded_versions(known, counterfactuals, sees_group=sees_group)
    swap = not (METHODS[method].real_only or ablation == "real_only")
    best = search(versions, goal, gft_tuned, l2=l2, seed=seed, swap=swap, spare_small=not on_images)
    write_mix(model, method, best, goal, encoder)
