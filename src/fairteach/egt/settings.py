"""The settings of the experiments on equal treatment: the section `egt` of params.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

METHODS = ("ordinary", "reweighted", "reweighted_longer", "minmax", "regularised", "calibrated")
"""The ways to continue any one model."""
BY_NOISE = "minmax_by_noise"  # one more, for diffusion models
AS_IT_COMES = "pretrained"  # one more, for texts: the language model with no training
SPECIALISTS = "specialists"  # a model for each group
SELECTED = {f"{method}_selected": method for method in ("ordinary", "reweighted", SPECIALISTS)}
"""The methods that select samples, and the training from which each draws its pool."""
MAX_GROUPS = 12
MIN_HELD_OUT = 30  # samples of each group
Denoiser = Literal["gaussian", "softmax"]
Samples = Annotated[int, Field(ge=MIN_HELD_OUT)]


@dataclass(frozen=True, kw_only=True)
class Training:
    """How long and how fast a model is trained, and how it is checked and sampled."""

    steps: PositiveInt
    continued_steps: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    continued_rate: PositiveFloat
    weight: NonNegativeFloat
    checks: PositiveInt
    check_size: PositiveInt
    samples: Samples
    samples_without_group: Samples


@dataclass(frozen=True, kw_only=True)
class LayoutChanges:
    """A choice of group and columns, in place of the data set's own."""

    group: Annotated[str | list[str], Field(min_length=1)] | None = None
    features: Annotated[list[str], Field(min_length=1)] | None = None


@dataclass(frozen=True, kw_only=True)
class TableGenerator:
    """A diffusion model of a table."""

    width: PositiveInt
    sampling_steps: Annotated[int, Field(ge=2)]
    training: Training


@dataclass(frozen=True, kw_only=True)
class ImageGenerator:
    """A diffusion model of images."""

    side: Annotated[int, Field(ge=8, multiple_of=8)]
    width: Annotated[int, Field(ge=4, multiple_of=4)]
    sampling_steps: Annotated[int, Field(ge=2)]
    training: Training


@dataclass(frozen=True, kw_only=True)
class TextGenerator:
    """A pretrained language model."""

    model: Annotated[str, Field(min_length=1)]
    max_tokens: PositiveInt
    examples: PositiveInt
    training: Training


@dataclass(frozen=True, kw_only=True)
class TableExperiment(TableGenerator):
    """An experiment with diffusion models of a table."""

    dataset: str
    layouts: dict[str, LayoutChanges]
    min_group: PositiveInt
    denoisers: Annotated[list[Denoiser], Field(min_length=1, max_length=2)]

    def __post_init__(self) -> None:
        if len(set(self.denoisers)) < len(self.denoisers):
            raise ValueError("`denoisers` has the same value twice")


@dataclass(frozen=True, kw_only=True)
class ImageExperiment(ImageGenerator):
    """An experiment with a diffusion model of images."""

    dataset: str
    group: Annotated[str, Field(pattern=r"^\w+$")]
    components: PositiveInt


@dataclass(frozen=True, kw_only=True)
class TextExperiment(TextGenerator):
    """An experiment with a pretrained language model."""

    embedder: Annotated[str, Field(min_length=1)]
    file: str | None = None
    text: str
    group: str
    shares: dict[Literal["English", "German", "French"], PositiveFloat]


Experiment = TableExperiment | ImageExperiment | TextExperiment
Generator = TableGenerator | ImageGenerator | TextGenerator
"""The part of an experiment that training depends on, so that no other setting repeats it."""
