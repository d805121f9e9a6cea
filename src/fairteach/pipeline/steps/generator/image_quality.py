"""Have the judge look at the test images' counterfactuals, and at images left as they are."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairteach.counterfactual.images.quality import Seen, measure
from fairteach.data.table import Table
from fairteach.teaching.stored_images import read_image_versions, read_network
from fairteach.teaching.students.training import pixel_changes, predict_versions
from fairteach.training.device import Hardware


def main(test: list[Path], judge: Path, hardware: Hardware, quality: Path, samples: Path) -> None:
    """`samples` has what the judge saw in each version of each image."""
    compute, rows = hardware.choose(), Table.read(test[0])
    body, head = read_network(judge, compute)
    measures, opinions = {}, {}
    for generator, files in {"learned": test, "flip_only": test[:2]}.items():
        encoded = read_image_versions(files, compute)
        features = predict_versions(body, encoded, np.arange(len(rows)), compute)
        logits = head.cpu()(torch.from_numpy(features)).numpy()
        versions = list(map(Seen, logits, features))
        opinions[generator] = pd.DataFrame(np.hstack(list(logits)), rows.features.index)
        measures[generator, 0] = measure(rows, versions, pixel_changes(encoded), seed=0)
    frame = pd.concat(measures, names=["generator", "seed"]).reset_index(["generator", "seed"])
    frame.to_parquet(quality, index=False)
    pd.concat(opinions, names=["generator"]).rename(columns=str).to_parquet(samples)
