"""Many classes and numbers: the audit's intervals, and the teacher against exact peers on Adult.

Adult is by sex, at a parity gap of 0.05, on 5 random splits with a quarter held out. The peers get
our estimates of the label and of a hidden group. Each is run at several tolerances, and read at our
test gap. Times are CPU seconds of the search alone, on one thread.

    python benchmarks/labels.py [coverage|occupation|hours]...
"""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import ndtr, softmax
from scipy.stats import foldnorm
from threadpoolctl import threadpool_limits

from fairteach import audit
from fairteach.data.reading import read_raw_table
from fairteach.data.settings import MIN_GROUP
from fairteach.data.storage import describe_machine
from fairteach.fit.dual import Choices
from fairteach.fit.dual_fitting import DualFit
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent, logits
from fairteach.metrics.kinds import ManyClasses, Number
from fairteach.metrics.sampling import INDEPENDENT
from fairteach.pipeline.config.loading import load

GOAL = Goal(criterion="demographic_parity", max_gap=0.05)
SPLITS = range(5)
COLUMNS = [
    *("age", "workclass", "education", "marital_status", "occupation", "relationship", "race"),
    *("sex", "capital_gain", "capital_loss", "hours_per_week"),
]
AUDITS = 400


def classes_audit(rng: np.random.Generator, sizes: list[int], tilt: float) -> dict[str, bool]:
    """Audit a model of four classes, whose last group is right less often by `tilt`."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    shares = np.array([0.4, 0.3, 0.2, 0.1])
    label = rng.choice(4, len(group), p=shares)
    is_right = rng.random(len(group)) < 0.7 - tilt * (group == group.max())
    prediction = np.where(is_right, label, (label + 1) % 4)
    before = np.roll(shares, 1)
    truth = {
        "demographic_parity": tilt * abs(shares - before).max(),
        "equal_opportunity": tilt,
        "predictive_equality": tilt * (before / (1 - shares)).max(),
        "accuracy_equality": tilt,
    }
    return covers(audit(label, prediction, sensitive_features=group, task="multiclass"), truth)


def numbers_audit(rng: np.random.Generator, sizes: list[int], tilt: float) -> dict[str, bool]:
    """Audit a model whose predictions for the last group are too high by three times `tilt`."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    shift = 3 * tilt
    fair = rng.normal(size=len(group))
    label = fair + rng.normal(size=len(group))
    truth = {
        "demographic_parity": 2 * ndtr(shift / 2) - 1,
        "mean_prediction": shift,
        "mean_error": shift,
        "mean_absolute_error": foldnorm.mean(shift) - foldnorm.mean(0),
    }
    prediction = fair + shift * (group == group.max())
    return covers(audit(label, prediction, sensitive_features=group), truth)


def covers(result, truth: dict[str, float]) -> dict[str, bool]:
    gaps = {name: result.gap(name) for name in truth if result.gap(name).defined}
    return {name: gap.low - 1e-9 <= truth[name] <= gap.high for name, gap in gaps.items()}


def coverage() -> bool:
    rng = np.random.default_rng(0)
    least = {}
    for one_audit in (classes_audit, numbers_audit):
        for sizes in ([500, 500], [100] * 4, [2000, 60]):
            for tilt in (0, 0.1):
                runs = pd.DataFrame([one_audit(rng, sizes, tilt) for _ in range(AUDITS)])
                least[one_audit.__name__, str(sizes), tilt] = runs.astype(float).mean().min()
    print("The least coverage of any criterion:", pd.Series(least).unstack().round(3), sep="\n")
    return min(least.values()) >= 0.93


@cache
def adult() -> pd.DataFrame:
    params = load(Path("params.yaml"), {"preset": "default"})
    files = sorted(Path(params.results, "default/raw/adult").glob("adult.*"))
    raw = read_raw_table(files, params.datasets["adult"].layout)
    return raw.features(COLUMNS).dropna().reset_index(drop=True)


class Split:
    """Our fit on three quarters of Adult, and its estimates for the peers."""

    def __init__(self, label: str, seed: int, sees_group: bool) -> None:
        rows = adult().sample(frac=1, random_state=seed)
        y = rows.pop(label)
        self.kind = Number() if y.dtype == float else ManyClasses.of([y])
        if isinstance(self.kind, ManyClasses):
            y = self.kind.encode(y).astype(int)
        group = rows.pop("sex")
        n = len(rows) * 3 // 4
        fit = DualFit(
            *(each[:n] for each in (rows, y, group)),
            GOAL.without_gap_limit(),
            label_kind=self.kind,
            student=LogisticStudent(),
            sees_group=sees_group,
            min_group=MIN_GROUP,
            kinds={},
            sampling=INDEPENDENT,
        )
        start = time.process_time()
        model = fit.at(GOAL.max_gap)
        self.seconds = time.process_time() - start

        x = model.matrix(rows, group)
        rule = fit.plain.student
        guessed = logits(rule.guess, x) if rule.guess.size else None
        self.estimates = logits(rule.head, x)
        self.membership = rule.membership(x, guessed)
        self.is_training = np.arange(len(rows)) < n
        self.label = y.to_numpy()
        self.group = pd.Index(model.groups).get_indexer(group)
        self.ours = self.judged(self.kind.decide_scores(model.matrix_scores(x)))

    def judged(self, prediction: np.ndarray) -> tuple[float, float]:
        """Give the gap on the test rows, and the error or the variance that is left, in %."""
        test = ~self.is_training
        task = self.kind.task
        result = audit(None, prediction[test], sensitive_features=self.group[test], task=task)
        loss = next(iter(self.kind.losses(self.label[test], prediction[test]).values()))
        return result.gap("demographic_parity").value, 100 * loss.ratio

    def against(self, points: list[tuple[float, float]]) -> dict[str, float]:
        """Read a peer at our gap. Short of its least gap, it is given its error there."""
        gaps, errors = np.transpose(sorted(points))
        gap, error = self.ours
        return {"gap": gap, "ours": error, "peer": np.interp(gap, gaps, errors)}


def programme(split: Split, tolerance: float) -> np.ndarray:
    """Solve Xian and Zhao's linear programme with HiGHS, and decide by its multipliers."""
    chances = softmax(split.estimates, axis=1)
    n_rows, n_classes = chances[split.is_training].shape
    membership = split.membership[split.is_training]
    signs = np.array([1, -1]) / membership.mean(0)
    difference = sparse.kron((membership @ signs)[None], sparse.eye(n_classes))
    solved = linprog(
        -chances[split.is_training].ravel(),
        A_ub=sparse.vstack([difference, -difference]),
        b_ub=np.full(2 * n_classes, tolerance * n_rows),
        A_eq=sparse.kron(sparse.eye(n_rows), np.ones((1, n_classes))),
        b_eq=np.ones(n_rows),
        method="highs-ipm",  # far faster here than the simplex
    )
    below, above = solved.ineqlin.marginals.reshape(2, -1)
    prices = np.stack([np.outer(signs, above - below), np.zeros((2, n_classes))])
    return Choices(-chances, chances, split.membership).priced(prices).argmin(1)


def barycentre(split: Split) -> np.ndarray:
    """Carry each group's estimates to their Wasserstein barycentre. A hidden group is guessed."""
    estimates = split.estimates[:, 0]
    group = split.membership.argmax(1)
    known = [np.sort(estimates[split.is_training & (group == code)]) for code in range(2)]
    ranks = np.choose(group, [np.searchsorted(each, estimates) / len(each) for each in known])
    shares = np.bincount(group[split.is_training]) / split.is_training.sum()
    quantiles = [np.interp(ranks, np.linspace(0, 1, len(each)), each) for each in known]
    return shares @ quantiles


def compared(label: str, against) -> pd.DataFrame:
    runs = {
        (name, seed): against(Split(label, seed, sees_group))
        for name, sees_group in [("seen", True), ("hidden", False)]
        for seed in SPLITS
    }
    means = pd.DataFrame(runs).T.groupby(level=0, sort=False).mean()
    print(label, means.round(3), sep="\n", flush=True)
    return means.assign(behind=means["ours"] - means["peer"])


def occupation() -> bool:
    def against(split: Split) -> dict[str, float]:
        start = time.process_time()
        points = [split.judged(programme(split, tolerance)) for tolerance in (0.02, 0.05)]
        seconds = (time.process_time() - start) / len(points)
        return split.against(points) | {"our time": split.seconds, "its time": seconds}

    means = compared("occupation", against)
    is_fast = (5 * means["our time"] <= means["its time"]).all()
    return is_fast and means["behind"]["seen"] <= 0.3 and (means["gap"] <= GOAL.max_gap).all()


def hours() -> bool:
    def against(split: Split) -> dict[str, float]:
        fair = barycentre(split)
        plain = split.estimates[:, 0]
        points = [split.judged(fair + part * (plain - fair)) for part in np.linspace(0, 0.5, 11)]
        return split.against(points) | {"its least gap": min(points)[0]}

    means = compared("hours_per_week", against)
    is_ahead = means["behind"]["seen"] <= 0.3 and means["behind"]["hidden"] < 0
    return is_ahead and (means["gap"] <= GOAL.max_gap).all()


if __name__ == "__main__":
    print(describe_machine()["processor"])
    parts = {part.__name__: part for part in (coverage, occupation, hours)}
    with threadpool_limits(1):
        missed = [name for name in sys.argv[1:] or parts if not parts[name]()]
    if missed:
        sys.exit(f"Below the target: {', '.join(missed)}.")
