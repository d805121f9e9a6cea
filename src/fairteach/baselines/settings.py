"""These are in `plugins` now. This module goes once its users import them from there."""

from fairteach.baselines.plugins import MethodEntry, MethodSettings, Point, Resources  # noqa: F401
