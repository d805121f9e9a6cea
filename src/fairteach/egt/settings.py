"""The settings of the experiments on equal treatment: the section `egt` of params.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

METHODS = ("ordinary", "reweighted", "minmax", "regularised", "calibrated")
AS_IT_COMES = "pretrained"  # one more method, for texts: the language model with no training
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
class TableExperiment:
    """An experiment with diffusion models of a table."""

    dataset: str
    layouts: dict[str, LayoutChanges]
    min_group: PositiveInt
    denoisers: Annotated[list[Denoiser], Field(min_length=1, max_length=2)]
    width: PositiveInt
    sampling_steps: Annotated[int, Field(ge=2)]
    training: Training

    def __post_init__(self) -> None:
        if len(set(self.denoisers)) < len(self.denoisers):
            raise ValueError("`denoisers` has the same value twice")


@dataclass(frozen=True, kw_only=True)
class ImageExperiment:
    """An experiment with a diffusion model of images."""

    dataset: str
    group: Annotated[str, Field(pattern=r"^\w+$")]
    side: Annotated[int, Field(ge=8, multiple_of=8)]
    width: Annotated[int, Field(ge=4, multiple_of=4)]
    sampling_steps: Annotated[int, Field(ge=2)]
    components: PositiveInt
    training: Training


@dataclass(frozen=True, kw_only=True)
class TextExperiment:
    """An experiment with a pretrained language model."""

    model: Annotated[str, Field(min_length=1)]
    embedder: Annotated[str, Field(min_length=1)]
    file: str | None = None
    text: str
    group: str
    shares: dict[Literal["English", "German", "French"], PositiveFloat]
    max_tokens: PositiveInt
    examples: PositiveInt
    training: Training


Experiment = TableExperiment | ImageExperiment | TextExperiment
