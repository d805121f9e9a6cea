"""The audits' speed, accuracy and error rates: `python benchmarks/audits.py [PART...]`."""

import sys
import time
from itertools import product

import numpy as np
from fairlearn import metrics
from joblib import Parallel, delayed
from scipy.stats import norm, ortho_group

from fairteach import audit, audit_samples
from fairteach.metrics.divergences import compare
from fairteach.training.machine import describe_machine

MODE, WIDTH = 0.95, np.sqrt(1 - 0.95**2)  # two modes with the mean and variance of N(0, 1)


def seconds(run, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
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


def rejects(spread: float, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    (real, generated), small = rng.standard_normal((2, 10_000, 1)), rng.random((2, 10_000)) < 0.05
    generated[small[1]] *= spread
    found = audit_samples(real, generated, real_groups=small[0], generated_groups=small[1])
    return found.gaps["p_value"] < 0.05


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
    parts = {part.__name__: part for part in (speed, accuracy, error_rates)}
    if missed := [name for name in sys.argv[1:] or parts if not parts[name]()]:
        sys.exit(f"Below the target: {', '.join(missed)}.")
