"""Apply every taught network to the test images, and fit thresholds to Base1's scores."""

from pathlib import Path

from scipy.special import expit

from fairteach.baselines.peers import Rows, thresholds
from fairteach.metrics.classification import Criterion
from fairteach.steps._images import Hardware, read_images, read_network
from fairteach.steps._predictions import write_predictions
from fairteach.storage import read_details
from fairteach.teaching.courses import predict


def main(
    validation: list[Path],
    test: list[Path],
    models: list[Path],
    criterion: Criterion,
    hardware: Hardware,
    seed: int,
    predictions: Path,
) -> None:
    compute, paths = hardware.choose(), {read_details(path)["method"]: path for path in models}
    rows, images = read_images(test, compute)
    logits = {
        method: predict(read_network(path, compute), images, compute).astype(float)
        for method, path in paths.items()
    }
    by_method = {method: (logit[:, 0] > 0, expit(logit[:, 0])) for method, logit in logits.items()}
    if "real" in paths:
        held_out, images = read_images(validation, compute)
        scores = predict(read_network(paths["real"], compute), images, compute).astype(float)
        known, new = Rows(scores, held_out.group), Rows(logits["real"], rows.group)
        by_method["thresholds"] = thresholds(known, held_out.label, new, criterion, 1, seed)
    write_predictions(predictions, rows, seed, by_method)
