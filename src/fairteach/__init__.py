"""Teach a classifier to be fairer, and audit classifiers and generators for fairness."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairteach.api.predict import load
    from fairteach.api.teach import teach
    from fairteach.egt.loss import EGTLoss
    from fairteach.fit.classifier import GFTClassifier
    from fairteach.fit.regressor import GFTRegressor
    from fairteach.fit.scorer import make_scorer
    from fairteach.flips.flip_test import flip_test
    from fairteach.metrics.audit import audit
    from fairteach.samples.audit import audit_samples
    from fairteach.samples.selection import select_samples

__all__ = [
    "EGTLoss",
    "GFTClassifier",
    "GFTRegressor",
    "audit",
    "audit_samples",
    "flip_test",
    "load",
    "make_scorer",
    "select_samples",
    "teach",
]
HOMES = {
    "EGTLoss": "egt.loss",
    "GFTClassifier": "fit.classifier",
    "GFTRegressor": "fit.regressor",
    "audit": "metrics.audit",
    "audit_samples": "samples.audit",
    "flip_test": "flips.flip_test",
    "load": "api.predict",
    "make_scorer": "fit.scorer",
    "select_samples": "samples.selection",
    "teach": "api.teach",
}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that an audit never waits for torch."""
    if name not in HOMES:
        raise AttributeError(f"module 'fairteach' has no attribute {name!r}")
    if name == "EGTLoss":
        from fairteach.errors import require

        require("torch", "EGTLoss")
    return getattr(import_module(f"fairteach.{HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
