"""Apply every taught network to the test images, and fit thresholds to Base1's scores."""

from pathlib import Path

from scipy.special import expit

from fairteach.baselines.by_fairlearn import Thresholds
from fairteach.metrics.classification import Criterion
from fairteach.pipeline.steps._images import Hardware, read_images, read_network
from fairteach.pipeline.steps._predictions import write_predictions
from fairteach.teaching.students.named import make_classifier
from fairteach.teaching.students.training import predict
from fairteach.training.storage import read_details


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
        peer = Thresholds(make_classifier("logistic", 1, seed), criterion)
        peer.fit(scores, held_out.label, held_out.group)
        new = logits["real"], rows.group
        by_method["thresholds"] = peer.predict(*new, seed), peer.predict_proba(*new)[:, 1]
    write_predictions(predictions, rows, seed, by_method)
