"""The audit of samples on CelebA: `python benchmarks/image_audits.py CELEBA WORK [PART...]`.

CELEBA is the data set's folder. WORK gets folders of 1,000 images a group, and the cache. The parts
are `faults`, `false_alarms` and `oracle`.
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from fairteach import audit_samples
from fairteach.data.images import ImageSet
from fairteach.data.storage import describe_machine
from fairteach.embeddings.embedder import IMAGE_MODEL, Embedder
from fairteach.samples.oracle import OracleCounts

SIZE, NULL_SIZE, RUNS = 1000, 200, 100
FAULTS = ("blur", "blur on a fifth", "no smiles")
"""All are the women's."""


def lay_out(celeba: Path, work: Path) -> None:
    """`real` has a subfolder for each group. The others are flat, and share no face with it."""
    images = ImageSet.of(celeba)
    rows = images.table.cells.sample(frac=1, random_state=0)
    women, men = (rows.index[rows["Male"] == value] for value in ("-1", "1"))
    earnest = women[SIZE:][rows["Smiling"][women[SIZE:]] == "-1"][:SIZE]

    def write(folder: str, chosen: pd.Index, blurred: int = 0) -> None:
        (work / folder).mkdir(parents=True, exist_ok=True)
        for count, row in enumerate(chosen):
            path, content = work / folder / Path(images.names[row]).name, images.read(row)
            if count < blurred:  # as a PNG, so that nothing else changes
                blurry = Image.open(BytesIO(content)).filter(ImageFilter.GaussianBlur(1))
                blurry.save(path.with_suffix(".png"), compress_level=1)
            else:
                path.write_bytes(content)

    write("real/women", women[:SIZE])
    write("real/men", men[:SIZE])
    for folder, blurred in {"no fault": 0, "blur": SIZE, "blur on a fifth": SIZE // 5}.items():
        write(folder, women[SIZE : 2 * SIZE], blurred)
    write("no smiles", earnest)
    for folder in ("no fault", *FAULTS):
        write(folder, men[SIZE : 2 * SIZE])


def audit(work: Path, folder: str) -> tuple[dict, float]:
    """The whole command, and its wall time."""
    command = [sys.executable, "-m", "fairteach", "audit-samples", "real", folder, "--json"]
    start = time.perf_counter()
    ran = subprocess.run([*command, "--out", f"{folder}.html"], cwd=work, capture_output=True)
    if ran.returncode:
        sys.exit(ran.stderr.decode())
    return json.loads(ran.stdout), time.perf_counter() - start


def faults(work: Path) -> bool:
    """The first audit embeds 4,000 images, if WORK is new. The second finds them in the cache."""
    runs = {"first": audit(work, "no fault")}
    runs |= {folder: audit(work, folder) for folder in ("no fault", *FAULTS)}
    for name, (found, seconds) in runs.items():
        print(f"{name}: {found['verdict']}, worst {found['worst_group']}, {seconds:.0f} s")
    pinned = all(runs[fault][0]["worst_group"] == "women" for fault in FAULTS)
    return pinned and runs["first"][1] <= 120 and runs["no fault"][1] <= 20


def false_alarms(work: Path) -> bool:
    """Each run draws both sides from the real folder. The generated side has no groups."""
    embedder, groups = Embedder.open(IMAGE_MODEL), ["women", "men"]
    pools = [embedder.images(ImageSet.of(work / "real" / group)) for group in groups]
    verdicts, kl = Counter(), 0
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        real = np.vstack([rng.permutation(pool)[: 2 * NULL_SIZE] for pool in pools])
        names = np.repeat(groups, NULL_SIZE)
        found = audit_samples(real[::2], real[1::2], real_groups=names, random_state=seed)
        verdicts[found.verdict] += 1
        kl += found.gaps["p_value"]["kl"] < 0.05
    print(f"{NULL_SIZE} a group and side: {dict(verdicts)}. KL alone has p < 0.05 in {kl}.")
    return RUNS - verdicts["fine"] <= 7 and kl <= 7


def oracle(work: Path) -> bool:
    """It is right 85 % of the time, on 1,000 real samples a group and 2,000 generated ones."""
    rng, rates, covered = np.random.default_rng(0), np.array([[0.85, 0.15], [0.15, 0.85]]), {}
    for share in (0.1, 0.3, 0.5):
        hits = []
        for _ in range(2000):
            said = rng.multinomial(2 * SIZE, np.array([share, 1 - share]) @ rates)
            counts = OracleCounts(said, np.zeros(2, int), rng.multinomial(SIZE, rates))
            low, high = counts.intervals(rng, 1000, 0.05)[:, 0]
            hits.append(low <= share <= high)
        covered[share] = float(np.mean(hits))
    print(f"Coverage of the intervals, by the true share: {covered}")
    return all(0.93 <= each <= 0.97 for each in covered.values())


if __name__ == "__main__":
    celeba, work = (Path(each).resolve() for each in sys.argv[1:3])
    os.environ["FAIRTEACH_CACHE"] = str(work / "cache")
    if not (work / "real").exists():
        lay_out(celeba, work)
    print(describe_machine()["processor"])
    parts = {part.__name__: part for part in (faults, false_alarms, oracle)}
    met = [parts[name](work) for name in sys.argv[3:] or parts]
    if not all(met):
        sys.exit("A target is missed.")
