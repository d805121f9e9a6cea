"""Where the workflow's files are: the Snakefile, defaults, presets, profiles and notebooks."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
SHIPPED = PACKAGE / "shipped"
ROOT = SHIPPED if SHIPPED.is_dir() else PACKAGE.parents[1]
"""A wheel carries them inside the package. A checkout has them beside `src`."""
DEFAULTS = ROOT / "workflow" / "defaults.yaml"
"""params.yaml as we ship it. The one in a checkout is the user's to edit."""
