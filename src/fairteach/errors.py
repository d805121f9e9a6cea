"""The errors and warnings that users see, and the check for a missing part of the install."""

from importlib.util import find_spec
from typing import Literal


class InputError(ValueError):
    """A fault in the user's settings or data. The message names the cause and the remedy."""


class MissingExtraError(ImportError):
    """A part of the install is missing. The message names it, and how to install it."""


class ShiftWarning(UserWarning):
    """A batch's share of each decision is far from that in training."""


class DivergedError(InputError):
    """A student's scores stopped being finite."""

    def __init__(self) -> None:
        super().__init__("A student diverged: its scores are not finite. Lower its learning_rate.")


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
