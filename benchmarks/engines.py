"""Time the two engines on the same Adult episode, on one thread. Run by `make benchmarks`."""

import copy
import sys
import time
from pathlib import Path

import numpy as np
import torch

from fairteach.data.storage import describe_machine
from fairteach.gft.policy.engines import KernelEngine, TorchEngine
from fairteach.gft.policy.estimators import Draws, make_policy
from fairteach.gft.stored import read_encoded_versions
from fairteach.gft.students import TableVersions
from fairteach.pipeline.config.loading import load

TARGET = 250


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    params = load(Path("params.yaml"), {"preset": "default"})
    folder = Path(params.results, "default/data/adult/0")
    versions = read_encoded_versions(
        [folder / "known.parquet"], folder / "counterfactuals/known.parquet"
    )[0]
    settings = params.gft.as_published().student
    draws = Draws.sample(len(versions), settings, np.random.default_rng(0))
    policy = make_policy(versions.n_groups, params.gft.hidden)
    untaught = torch.nn.Linear(versions.features.shape[2], 1)

    print(f"{describe_machine()['processor']}; one episode of {draws.order.size:,} steps")
    seconds, students = {}, {}
    for kind, given, repeats in [
        (TorchEngine, TableVersions(versions), 3),
        (KernelEngine, versions, 51),
    ]:
        engine, times = kind(given, settings, params.criterion), []
        for _ in range(repeats):
            students[kind], start = copy.deepcopy(untaught), time.perf_counter()
            engine.teach(students[kind], policy, draws)
            times.append(time.perf_counter() - start)
        seconds[kind] = np.median(times)  # which leaves out the first call's compilation
        step = 1e6 * seconds[kind] / draws.order.size
        print(
            f"{kind.__name__:13}{seconds[kind]:9.4f} s {step:9.2f} µs a step (median of {repeats})"
        )

    apart = (students[TorchEngine].weight - students[KernelEngine].weight).abs().max()
    ratio = seconds[TorchEngine] / seconds[KernelEngine]
    print(f"The kernel is {ratio:.0f} times as fast. The students' weights differ by {apart:.1e}.")
    if ratio < TARGET:
        sys.exit(f"That is below the target of {TARGET}.")


if __name__ == "__main__":
    main()
