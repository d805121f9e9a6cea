"""The optional parts of an install, and the error that names a missing one."""

from importlib.util import find_spec
from typing import Literal

from fairteach.errors import MissingExtraError

Extra = Literal["torch", "pretrained", "pipeline"]
MODULES: dict[Extra, tuple[str, ...]] = {
    "torch": ("torch", "torchvision", "numba"),
    "pretrained": ("torch", "huggingface_hub", "timm", "transformers"),
    "pipeline": ("snakemake", "dvc", "fairlearn", "papermill", "torch", "transformers"),
}
"""The modules by which each extra of pyproject.toml is known to be installed."""


def require(extra: Extra, purpose: str) -> None:
    """Check that an extra is installed, before the import that needs it.

    Parameters
    ----------
    extra : {"torch", "pretrained", "pipeline"}
        The extra's name in pyproject.toml.
    purpose : str
        What needs it, as the subject of a sentence: "The teacher `mix`".

    Raises
    ------
    MissingExtraError
        If one of the extra's modules cannot be found.
    """
    missing = [module for module in MODULES[extra] if find_spec(module) is None]
    if missing:
        raise MissingExtraError(
            f"{purpose} needs the extra `{extra}`: {missing[0]} is not installed. "
            f'In a clone of fairteach, run: pip install ".[{extra}]"'
        )
