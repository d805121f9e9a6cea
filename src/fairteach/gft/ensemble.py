"""Cross-fitted networks, which turn images into a table that a linear rule can be taught on.

Each member learns the cell of an image, its group and label together, and is blind to one fold of
the training images. A network has next to no gap on the images that it learnt from, whatever it
does on new ones. So a training image is scored by the member that has not seen it, and any other
image by the mean of all members' logits. The group itself is never an input.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.data.storage import read_details, read_model, write_model
from fairteach.gft.students import (
    ARCHITECTURES,
    NetworkStudent,
    Steps,
    TensorVersions,
    predict,
    read_network,
)
from fairteach.metrics.intervals import deal_folds
from fairteach.training.device import Compute
from fairteach.training.tensors import Pixels, load_arrays


def folds_of(label: np.ndarray, group: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Return each training image's fold, which is the number of the member that is blind to it."""
    return deal_folds(len(label), n_folds, seed, strata=[label, group])


def as_member(student: NetworkStudent, versions: TensorVersions) -> Steps:
    """Return steps that teach a softmax over the cells, by [group, label], from real images."""

    def steps(batches: Tensor, uniforms: Tensor) -> None:
        for rows, _ in student.through(batches, uniforms):
            group = versions.group[rows]
            cell = 2 * group + versions.label[rows]
            student.descend(F.cross_entropy(student.outputs(versions.show(rows, group)), cell))

    return steps


def scores(cell_logits: Tensor) -> Tensor:
    """Return the label's logit, and then the probability of each group but the first."""
    by_cell = cell_logits.float().unflatten(1, (-1, 2))
    by_label = by_cell.logsumexp(1)
    by_group = by_cell.logsumexp(2).softmax(1)
    return torch.column_stack([by_label[:, 1] - by_label[:, 0], by_group[:, 1:]])


def new_scores(members: Sequence[nn.Module], images: Pixels, compute: Compute) -> np.ndarray:
    """Return the `scores` of images that no member has seen."""
    by_member = [predict(member, images, compute) for member in members]
    return scores(torch.tensor(np.mean(by_member, 0))).double().numpy()


def cross_fitted_scores(
    members: Sequence[nn.Module], images: Pixels, fold: np.ndarray, compute: Compute
) -> np.ndarray:
    """Return the `scores` of the training images, each by the member that is blind to it."""
    by_fold = []
    for number, member in enumerate(members):
        unseen = torch.tensor(fold == number, device=compute.device)
        by_fold.append(new_scores([member], Pixels(images.bytes[unseen]), compute))
    place_by_fold = fold.argsort(kind="stable").argsort()
    return np.concatenate(by_fold)[place_by_fold]


class Ensemble(nn.Module):
    """The members, and a linear rule on their `scores`. Its one output is the rule's logit."""

    rule: Tensor
    """The weights, then the bias."""

    def __init__(self, members: Sequence[nn.Module], n_groups: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.register_buffer("rule", torch.zeros(n_groups + 1))

    def forward(self, x: Tensor) -> Tensor:
        """Return [image, 1] logits. The rule is no matrix product, which would be run in bf16."""
        cell_logits = torch.stack([member(x).float() for member in self.members]).mean(0)
        return (scores(cell_logits) * self.rule[:-1]).sum(1, keepdim=True) + self.rule[-1]


def write_ensemble(path: Path, members: list[Path], rule: np.ndarray, **details: object) -> None:
    """Store the members' files and a rule as one student."""
    arrays = {"ensemble/rule": rule.astype(np.float32)}
    for number, member in enumerate(members):
        weights, about = read_model(member)
        for name, array in weights.items():
            arrays[name.replace("network/", f"ensemble/members.{number}.")] = array
    shape = about["network"] | {"members": len(members)}
    write_model(path, arrays, network=shape, device=about["device"], **details)


def read_student(path: Path, compute: Compute) -> nn.Module:
    """Read a stored student of images, which is one network or an ensemble."""
    shape = read_details(path)["network"]
    if "members" not in shape:
        return read_network(path, compute)
    arrays, _ = read_model(path)
    build = ARCHITECTURES[shape["kind"]]
    members = [build(shape["side"], shape["outputs"]) for _ in range(shape["members"])]
    ensemble = Ensemble(members, n_groups=shape["outputs"] // 2)
    load_arrays({"ensemble": ensemble}, arrays)
    return compute.place(ensemble).eval().requires_grad_(False)
