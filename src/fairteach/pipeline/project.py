"""Where the workflow's files are: the Snakefile, profiles and notebooks."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = PACKAGE / "shipped"
ROOT = SHIPPED if SHIPPED.is_dir() else PACKAGE.parents[1]
"""A wheel carries them inside the package. A checkout has them beside `src`."""
