"""Generative Fairness Teaching, and fairness audits of classifiers and generators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairteach.egt.loss import EGTLoss
    from fairteach.fit.classifier import GFTClassifier
    from fairteach.flips.function import flip_test
    from fairteach.metrics.audit import audit
    from fairteach.samples.audit import audit_samples

__all__ = ["EGTLoss", "GFTClassifier", "audit", "audit_samples", "flip_test"]
HOMES = {
    "EGTLoss": "egt.loss",
    "GFTClassifier": "fit.classifier",
    "audit": "metrics.audit",
    "audit_samples": "samples.audit",
    "flip_test": "flips.function",
}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that an audit never waits for torch."""
    if name not in HOMES:
        raise AttributeError(f"module 'fairteach' has no attribute {name!r}")
    return getattr(import_module(f"fairteach.{HOMES[name]}"), name)
