"""`teach` on 10,000 images, Blond_Hair by sex: `python benchmarks/image_teaching.py CELEBA WORK`.

CELEBA is the data set's folder. WORK gets the images, the model and the caches, and must be new.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import equalized_odds_difference
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from fairteach.baselines.relaxed_thresholds import RelaxedThresholds
from fairteach.baselines.reweighing import Reweighing
from fairteach.data.images import ImageSet
from fairteach.data.storage import describe_machine
from fairteach.embeddings.embedder import IMAGE_MODEL, Embedder
from fairteach.pipeline.evaluation.frontier import Curve

SIZE = 10_000
TOLERANCES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1)


def lay_out(celeba: Path, folder: Path) -> None:
    images = ImageSet.of(celeba)
    rows = images.table.cells.sample(SIZE, random_state=0)
    names = [Path(images.names[row]).name for row in rows.index]
    folder.mkdir(parents=True)
    for row, name in zip(rows.index, names, strict=True):
        (folder / name).write_bytes(images.read(row))
    blond, sex = rows["Blond_Hair"].eq("1"), rows["Male"].map({"1": "men", "-1": "women"})
    table = pd.DataFrame({"file_name": names, "blond": blond.astype(int), "sex": sex})
    table.to_csv(folder / "metadata.csv", index=False)


def fairteach(command: str, cache: str = "cache") -> None:
    environment = os.environ | {"FAIRTEACH_CACHE": cache}
    subprocess.run(
        [sys.executable, "-m", "fairteach", *command.split()], env=environment, check=True
    )


def predict_matches(held: pd.DataFrame) -> bool:
    """The held-out images are embedded again, from another folder and in other batches."""
    Path("new").mkdir()
    for name in held["file"]:
        shutil.copy(Path("photos", name), "new")
    fairteach("predict model new --out predicted.csv", cache="empty")
    found = pd.read_csv("predicted.csv").set_index("file").loc[held["file"]]
    same = (found["prediction"].to_numpy() == held["prediction"]).mean()
    distance = abs(found["score"].to_numpy() - held["score"]).max()
    print(f"predict: {same:.2%} of the predictions match, and the scores within {distance:.1g}")
    return same == 1


def level_with_peers(held: pd.DataFrame) -> bool:
    """The peers' penalty is tuned. Each blends its tolerances to our gap, knowing the test rows."""
    images = ImageSet.of(Path("photos"))
    cells, test = images.table.cells, held["row"].to_numpy()
    train = np.setdiff1d(np.arange(SIZE), test)
    x = Embedder.open(IMAGE_MODEL).images(images).astype(float)
    x = StandardScaler().fit(x[train]).transform(x)
    y, sex = cells["blond"].to_numpy(int), cells["sex"].to_numpy(str)
    known = x[train], y[train], sex[train]
    search = GridSearchCV(
        LogisticRegression(max_iter=1000), {"C": np.logspace(-4, 0, 9)}, scoring="neg_log_loss"
    )
    student = search.fit(x[train], y[train]).best_estimator_

    def curve(predictions: list[np.ndarray]) -> Curve:
        gaps = [
            equalized_odds_difference(y[test], each, sensitive_features=sex[test])
            for each in predictions
        ]
        return Curve(np.array(gaps), 100.0 * (np.array(predictions) != y[test]))

    def thresholds(smoothed: bool) -> list[np.ndarray]:
        peer = RelaxedThresholds(student, "equalized_odds", smoothed=smoothed)
        changes = [{"tolerance": t, "cautious": c} for t in TOLERANCES for c in (False, True)]
        return [each.predict(x[test], sex[test], 0) for each in peer.fit_each(*known, changes)]

    peers = {
        "reweighing": [Reweighing(student, k).fit(*known).predict(x[test]) for k in TOLERANCES],
        "thresholds": thresholds(smoothed=False),
        "smoothed thresholds": thresholds(smoothed=True),
    }
    ours, level = curve([held["prediction"].to_numpy()]), True
    print(f"Ours: {ours.errors.mean():.2f} % at a gap of {ours.least_gap:.3f}")
    for name, predictions in peers.items():
        peer = curve(predictions)
        if (errors := peer.errors_at(ours.least_gap)) is None:
            closest = peer.errors[peer.gaps.argmin()].mean()
            print(f"{name} gets no lower than {peer.least_gap:.3f}, at {closest:.2f} %")
            continue
        low, high = stats.ttest_rel(ours.errors[0], errors).confidence_interval()
        print(f"{name}: {errors.mean():.2f} %. Ours minus it: {low:+.2f} to {high:+.2f} points")
        level &= low <= 0
    return level


if __name__ == "__main__":
    celeba, work = (Path(each).resolve() for each in sys.argv[1:3])
    lay_out(celeba, work / "photos")
    os.chdir(work)
    os.environ["FAIRTEACH_CACHE"] = "cache"
    start = time.perf_counter()
    fairteach("teach photos --label blond --group sex --folds 1 --out model --rows rows")
    seconds = time.perf_counter() - start
    print(f"{describe_machine()['processor']}: teach takes {seconds:.0f} s")
    held = pd.read_csv("rows/heldout.csv")
    if not all([seconds <= 600, predict_matches(held), level_with_peers(held)]):
        sys.exit("A target is missed.")
