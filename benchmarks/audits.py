"""The audits' speed, accuracy and error rates: `python benchmarks/audits.py [PART...]`."""

import sys
import time
from itertools import product

import numpy as np
import pandas as pd
from fairlearn import metrics
from joblib import Parallel, delayed
from scipy.stats import norm, ortho_group

from fairteach import audit, audit_samples
from fairteach.data.storage import describe_machine
from fairteach.samples.divergences import compare
from fairteach.samples.shares import CRITERIA as SHARE_CRITERIA
from fairteach.samples.shares import measure_shares

SHAPES = [(2, 500, 1000), (4, 100, 400), (12, 40, 300), (40, 10, 200)]
"""Groups, rows in each, and audits."""
MODE, WIDTH = 0.95, np.sqrt(1 - 0.95**2)  # two modes with the mean and variance of N(0, 1)


def seconds(run, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return float(np.median(times))


def speed() -> bool:
    rng = np.random.default_rng(0)
    y, p = rng.integers(2, size=(2, 1_000_000))
    g = rng.choice(["north", "south", "east", "west"], len(y))
    million = seconds(lambda: audit(y, p, sensitive_features=g, draws=1000), 5)
    y, p, g = y[:10_000], p[:10_000], g[:10_000]
    ours = seconds(lambda: audit(y, p, sensitive_features=g, draws=100), 21)
    rates = ["selection_rate", "true_positive_rate", "false_positive_rate"]
    rates += ["true_negative_rate", "false_negative_rate"]
    options = {"y_true": y, "y_pred": p, "sensitive_features": g, "ci_quantiles": [0.025, 0.975]}
    measures = {name: getattr(metrics, name) for name in rates}
    theirs = seconds(lambda: metrics.MetricFrame(metrics=measures, n_boot=100, **options), 1)
    print(f"A million rows, 1,000 draws: {million:.3f} s")
    print(
        f"10,000 rows, 100 draws: {ours:.4f} s; MetricFrame, for five of the rates, {theirs:.1f} s"
    )
    print(f"That is {theirs / ours:,.0f} times as fast.")
    return million < 0.5 and theirs / ours >= 1000


def classifier(kind: str, n_groups: int) -> np.ndarray:
    """[rate, group]: the true base rates, and the true and false positive rates."""
    rates = np.tile([[0.5], [0.75], [0.25]], n_groups)
    if kind == "one group":
        rates[1, 0] -= 0.1
    if kind == "graded":
        rates[1:] += np.outer([0.2, 0.15], np.linspace(-1, 1, n_groups))
    return rates


def true_gaps(base: np.ndarray, tpr: np.ndarray, fpr: np.ndarray) -> pd.Series:
    tp, fn, fp, tn = base * tpr, base * (1 - tpr), (1 - base) * fpr, (1 - base) * (1 - fpr)
    precision, npv = np.ptp(tp / (tp + fp)), np.ptp(tn / (tn + fn))
    return pd.Series(
        {
            "demographic_parity": np.ptp(tp + fp),
            "equal_opportunity": np.ptp(tpr),
            "predictive_equality": np.ptp(fpr),
            "equalized_odds": max(np.ptp(tpr), np.ptp(fpr)),
            "equalized_odds_sum": np.ptp(tpr) + np.ptp(fpr),
            "predictive_parity": precision,
            "conditional_use_accuracy": max(precision, npv),
            "accuracy_equality": np.ptp(tp + tn),
        }
    )


def audits_of(rates: np.ndarray, sizes: list[int], runs: int):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    base, tpr, fpr = rates[:, group]
    for seed in range(runs):
        label = rng.random(len(group)) < base
        prediction = rng.random(len(group)) < np.where(label, tpr, fpr)
        yield audit(label, prediction, sensitive_features=group, random_state=seed)


def coverage() -> bool:
    """A criterion's coverage is among the audits in which it is defined."""
    met = True
    for (n_groups, size, runs), kind in product(SHAPES, ["fair", "one group", "graded"]):
        rates = classifier(kind, n_groups)
        truth, bounds, headlines = true_gaps(*rates), [], 0
        for found in audits_of(rates, [size] * n_groups, runs):
            bounds.append(found.gaps.loc[truth.index, ["low", "high"]].to_numpy())
            headlines += bool(found.beyond_chance)
        low, high = np.transpose(bounds, (2, 0, 1))
        covered = (low <= truth.to_numpy() + 1e-12) & (truth.to_numpy() <= high)
        shares = covered.sum(0) / (~np.isnan(low)).sum(0)
        print(
            f"{n_groups:2} x {size:3}, {kind:9} ({runs} audits): least coverage {shares.min():.1%} "
            f"({truth.index[shares.argmin()]}), a headline in {headlines / runs:.1%}"
        )
        met &= shares.min() >= 0.93 and (kind != "fair" or headlines <= 0.07 * runs)
    return met


def power() -> bool:
    """One group's true positive rate is 0.65, and the others' 0.75."""
    shown = []
    for sizes in ([500] * 2, [2000] * 2, [1000] * 4, [2000] * 2 + [20] * 4):
        found = list(audits_of(classifier("one group", len(sizes)), sizes, 300))
        shown.append(np.mean([each.gaps["low"]["equal_opportunity"] > 0 for each in found]))
        headlines = np.mean([bool(each.beyond_chance) for each in found])
        print(f"{sizes}: the interval excludes 0 in {shown[-1]:.0%}, a headline in {headlines:.0%}")
    return shown[0] >= 0.6 and shown[1] >= 0.99  # the z test has 0.68 and 0.998


def share_coverage() -> bool:
    rng, least = np.random.default_rng(0), 1.0
    for (n_groups, size), tilt in product([(2, 500), (12, 40)], [0, 0.5]):
        p = np.full(n_groups, 1 / n_groups)
        q = p * (1 + tilt * np.linspace(-1, 1, n_groups))
        truth = np.array([criterion(p, q) for criterion in SHARE_CRITERIA.values()])
        found = (measure_shares(*rng.multinomial(n_groups * size, [p, q]), rng) for _ in range(400))
        low, high = np.transpose([each[["low", "high"]].to_numpy() for each in found], (2, 0, 1))
        shares = ((low <= truth + 1e-12) & (truth <= high)).mean(0)
        by_name = dict(zip(SHARE_CRITERIA, shares.tolist(), strict=True))
        print(f"{n_groups:2} x {size:3}, tilt {tilt}: {by_name}")
        least = min(least, shares.min())
    return least >= 0.93


def generate(case: str, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    z = rng.standard_normal(shape)
    if case == "bimodal":
        z[:, 0] = WIDTH * z[:, 0] + MODE * rng.choice([-1, 1], len(z))
    return {"shift": z + 1 / np.sqrt(shape[1]), "halved": z / 2, "bimodal": z}[case]


def truth(case: str, dimensions: int) -> np.ndarray:
    """JS and TV from the exact log-ratio, by Monte Carlo on a million samples a side."""

    def log_ratio(x: np.ndarray) -> np.ndarray:
        if case == "bimodal":
            modes = (norm.logpdf(x[:, 0], mode, WIDTH) for mode in (-MODE, MODE))
            return norm.logpdf(x[:, 0]) - np.logaddexp(*modes) + np.log(2)
        q = norm(1 / np.sqrt(dimensions)) if case == "shift" else norm(0, 0.5)
        return (norm.logpdf(x) - q.logpdf(x)).sum(1)

    rng, shape = np.random.default_rng(0), (1_000_000, dimensions)
    margins = np.r_[log_ratio(rng.standard_normal(shape)), -log_ratio(generate(case, shape, rng))]
    return np.array([np.log(2) - np.logaddexp(0, -margins).mean(), np.sign(margins).mean()])


def estimate(case: str, dimensions: int, seed: int) -> tuple[float, float]:
    """Both samples are rotated at random, so that no difference lies along an axis."""
    rng, shape = np.random.default_rng(seed), (5000, dimensions)
    rotation = ortho_group.rvs(dimensions, random_state=rng) if dimensions > 1 else np.eye(1)
    real, generated = rng.standard_normal(shape), generate(case, shape, rng)
    found = compare(real @ rotation, generated @ rotation, seed)
    return found["js"][0], found["tv"][0]


def accuracy() -> bool:
    worst = 0.0
    for case, dimensions in product(["shift", "halved", "bimodal"], [1, 3, 10]):
        found = Parallel(-1)(delayed(estimate)(case, dimensions, seed) for seed in range(5))
        (js, tv), (true_js, true_tv) = np.mean(found, 0), truth(case, dimensions)
        worst = max(worst, abs(js - true_js), abs(tv - true_tv))
        print(
            f"{case:8} {dimensions:2} d: JS {js:.3f} ({true_js:.3f}), TV {tv:.3f} ({true_tv:.3f})"
        )
    print(f"The truth is in brackets. The largest error of a mean of 5 seeds is {worst:.3f}.")
    return worst <= 0.03


def rejects(spread: float, seed: int) -> pd.Series:
    rng = np.random.default_rng(seed)
    (real, generated), small = rng.standard_normal((2, 10_000, 1)), rng.random((2, 10_000)) < 0.05
    generated[small[1]] *= spread
    found = audit_samples(real, generated, real_groups=small[0], generated_groups=small[1])
    headline = pd.Series({"headline": bool(found.unequal) or found.shares_differ})
    return pd.concat([found.gaps["p_value"] < 0.05, headline])


def error_rates() -> bool:
    perfect, narrow = (
        sum(Parallel(-1)(delayed(rejects)(spread, seed) for seed in range(100)))
        for spread in (1, 0.5)
    )
    print(f"Runs of 100 with p < 0.05. A perfect generator: {perfect.to_dict()}")
    print(f"One that halves the small group's spread: {narrow.to_dict()}")
    return perfect.max() <= 10 and narrow[["js", "extended"]].min() >= 90


if __name__ == "__main__":
    print(describe_machine()["processor"])
    parts = {
        part.__name__: part
        for part in (speed, coverage, power, share_coverage, accuracy, error_rates)
    }
    if missed := [name for name in sys.argv[1:] or parts if not parts[name]()]:
        sys.exit(f"Below the target: {', '.join(missed)}.")
