"""This code beside an earlier release, in CPU seconds and peak memory.

`python benchmarks/releases.py CHECKOUT [PART ...]`, where CHECKOUT holds that release, as after
`git worktree add ../earlier 89e81fa`. Both run in this environment, to which you must add that
release's `pooch`. `make` needs Adult and COMPAS.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from fairteach.data.simulate import simulate
from fairteach.data.storage import describe_machine

HERE = Path(__file__).resolve().parents[1]
TEACH = ["--label", "label", "--group", "group", "--out", "model"]
# A process inherits its parent's peak memory, so a small one starts what is measured.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)
"""
EMBED = """
import sys
from pathlib import Path
from {module} import ImageSet
from fairteach.embeddings.embedder import IMAGE_MODEL, Embedder
Embedder.open(IMAGE_MODEL).images(ImageSet.of(Path(sys.argv[1])))
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def cost(checkout: Path, *arguments: str | Path, folder: Path | None = None) -> Cost:
    """Run Python on a checkout's source, on one thread, with an empty cache of embeddings."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"PYTHONPATH": str(checkout / "src"), "FAIRTEACH_CACHE": scratch}
        environment = os.environ | settings | {"OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-c", LAUNCHER, sys.executable, *arguments]
        usage = subprocess.check_output(command, cwd=folder or scratch, env=environment)
    return Cost(*map(float, usage.split()))


def teach(checkout: Path, file: Path) -> Cost:
    """Both judge on a held-out quarter, which the release does unless it is told otherwise."""
    folds = ["--folds", "1"] if checkout == HERE else []
    return cost(checkout, "-m", "fairteach", "teach", file, *TEACH, *folds)


def wide(data: Path) -> Callable[[Path], Cost]:
    """`teach` on 100,000 rows of 200 numbers and 50 categories, in 5 groups."""
    rng = np.random.default_rng(0)
    n_rows = 100_000
    group = rng.choice(5, n_rows, p=[0.6, 0.2, 0.12, 0.06, 0.02])
    numbers = rng.normal(size=(n_rows, 200)) + rng.normal(size=(5, 200))[group] / 4
    table = pd.DataFrame(numbers.round(3)).add_prefix("number")
    table = table.join(pd.DataFrame(rng.choice(list("abcdef"), (n_rows, 50))).add_prefix("kind"))
    label = numbers[:, :20].sum(1) / 3 + rng.logistic(size=n_rows) > 1
    table = table.assign(group=np.array(list("vwxyz"))[group], label=label * 1)
    table.to_csv(data / "wide.csv", index=False)
    return lambda checkout: teach(checkout, data / "wide.csv")


def parquet(data: Path) -> Callable[[Path], Cost]:
    """`teach` on 8,000 rows of 2,048 numbers in float32."""
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=8000)
    numbers = rng.normal(size=(8000, 2048)).astype(np.float32)
    numbers[:, :20] += 0.2 * group[:, None]
    label = numbers[:, :20].sum(1) / 2 + rng.logistic(size=8000) > 1
    table = pd.DataFrame(numbers).add_prefix("e")
    file = data / "wide.parquet"
    table.assign(group=np.array(["a", "b"])[group], label=label * 1).to_parquet(file)
    return lambda checkout: teach(checkout, file)


def samples(data: Path) -> Callable[[Path], Cost]:
    """`audit-samples` on 10,000 simulated rows a side."""
    files = [data / "real.csv", data / "generated.csv"]
    for seed, file in enumerate(files):
        simulate(10_000, seed).to_csv(file, index=False)
    command = ["-m", "fairteach", "audit-samples", *files, "--group", "team"]
    return lambda checkout: cost(checkout, *command)


def photos(data: Path) -> Callable[[Path], Cost]:
    """The default embedder on 60 JPEG files of 12 megapixels, less the time of loading it."""
    rng = np.random.default_rng(0)
    folder = data / "photos"
    folder.mkdir()
    grain = rng.integers(12, size=(3000, 4000, 3), dtype=np.uint8)
    for number in range(61):
        shapes = Image.fromarray(rng.integers(240, size=(30, 40, 3), dtype=np.uint8))
        pixels = np.asarray(shapes.resize((4000, 3000), Image.Resampling.BILINEAR)) + grain
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=90)

    def measure(checkout: Path) -> Cost:
        module = "fairteach.data.images" + ("" if checkout == HERE else ".image_set")
        program = EMBED.format(module=module)
        one = cost(checkout, "-c", program, folder / "0.jpg")
        many = cost(checkout, "-c", program, folder)
        return Cost(many.seconds - one.seconds, many.gigabytes)

    return measure


def make(data: Path) -> Callable[[Path], Cost]:
    """All jobs of the default run, as each has timed itself, and the scheduler."""

    def measure(checkout: Path) -> Cost:
        results = Path(tempfile.mkdtemp(dir=data))
        command = ["-m", "fairteach", "run", "--config", f"results={results}"]
        scheduler = cost(checkout, *command, folder=checkout)
        paths = results.glob("default/benchmarks/**/*.tsv")
        jobs = pd.concat(pd.read_csv(path, sep="\t") for path in paths)
        return Cost(scheduler.seconds + jobs["cpu_time"].sum(), jobs["max_rss"].max() / 1024)

    return measure


PARTS = {part.__name__: part for part in (wide, parquet, samples, photos, make)}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(describe_machine()["processor"])
    for source in (Path(sys.argv[1], "src"), HERE / "src"):
        compileall.compile_dir(source, quiet=1)
    for name in sys.argv[2:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            measure = PARTS[name](Path(folder))
            before = measure(Path(sys.argv[1]).resolve())
            now = measure(HERE)
        print(
            f"{name}: {before.seconds:.1f} s to {now.seconds:.1f} s, which is "
            f"{now.seconds / before.seconds:.2f} of it; {before.gigabytes:.2f} GB to "
            f"{now.gigabytes:.2f} GB",
            flush=True,
        )
