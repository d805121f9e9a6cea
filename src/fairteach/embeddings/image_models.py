"""Any image model of timm or transformers, with its own preprocessing and pooling."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fairteach.embeddings.embedder import Embedder
from fairteach.embeddings.weights import (
    SAFELY,
    WEIGHTS,
    explaining_failure,
    full_precision,
    load_transformer,
    read_settings,
)
from fairteach.training.device import choose_device

Preprocess = Callable[[Image.Image], Tensor]
Forward = Callable[[Tensor], Tensor]
MAX_ASPECT = 16  # a strip would take gigabytes, once its short side is scaled up


@dataclass(frozen=True)
class ImageModel:
    """A loaded model of images. Call it with a batch of them to get a row of numbers for each."""

    preprocess: Preprocess
    forward: Forward
    device: torch.device

    @classmethod
    def load(cls, embedder: Embedder) -> Self:
        """Load an embedder's model with the library that saved it, and try it out."""
        device = choose_device(embedder.device)
        with explaining_failure(embedder.name, "images"):
            is_timm = "architecture" in read_settings(embedder.folder / "config.json")
            load = _load_with_timm if is_timm else _load_with_transformers
            preprocess, forward = load(embedder.folder, embedder.side, embedder.layer, device)
            model = cls(preprocess, forward, device)
            model._try_out()
        return model

    def __call__(self, images: Iterable[Image.Image]) -> np.ndarray:
        batch = torch.stack([self.preprocess(_limit_aspect(image)) for image in images])
        with full_precision():
            batch = batch.to(self.device, memory_format=torch.channels_last)
            return self.forward(batch).cpu().numpy()

    def _try_out(self) -> None:
        """Refuse a model whose images cannot be batched, or whose output is random."""
        square = Image.radial_gradient("L").convert("RGB")
        if self.preprocess(square).shape != self.preprocess(square.resize((256, 128))).shape:
            raise ValueError("it takes each image at its own shape, and not at one size.")
        first, second = self([square, square])
        if not np.allclose(first, second, rtol=1e-3, atol=1e-3):
            raise ValueError("it gives other numbers for the same image each time.")


def _limit_aspect(image: Image.Image) -> Image.Image:
    """Cut a long strip down to its middle."""
    longest = MAX_ASPECT * min(image.size)
    if max(image.size) <= longest:
        return image
    width = min(image.width, longest)
    height = min(image.height, longest)
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _load_with_timm(
    folder: Path, side: int | None, layer: int | None, device: torch.device
) -> tuple[Preprocess, Forward]:
    import timm

    if not (folder / WEIGHTS).exists():  # timm would look further, and for pickles
        raise ValueError(f"it has no {WEIGHTS}.")
    config = read_settings(folder / "config.json")
    has_fixed_size = config.get("pretrained_cfg", config).get("fixed_input_size")
    network: Any = timm.create_model(
        f"local-dir:{folder}",
        pretrained=True,
        num_classes=0,
        img_size=side if has_fixed_size else None,
    )
    data_config = timm.data.resolve_model_data_config(network, {"img_size": side})
    network.eval().to(device, memory_format=torch.channels_last)

    def forward(batch: Tensor) -> Tensor:
        if layer is None:
            return network(batch)
        last, layers = network.forward_intermediates(batch)
        return torch.cat([network.forward_head(last), _layer_mean(layers, layer)], dim=1)

    return timm.data.create_transform(**data_config), forward


def _load_with_transformers(
    folder: Path, side: int | None, layer: int | None, device: torch.device
) -> tuple[Preprocess, Forward]:
    if not any(folder.glob("*processor_config.json")):
        raise ValueError("it has no preprocessor_config.json, so it may be a model of text.")
    model, missing_weights = load_transformer(folder, unused=("pooler", "mask_token"))
    if model.config.is_encoder_decoder:
        raise ValueError("it is an encoder with a decoder, and gives no one vector for an image.")
    model.to(device)
    run = getattr(model, "get_image_features", model.forward)  # the first is CLIP's
    has_trained_pooler = not any("pooler" in name for name in missing_weights)
    options = {}
    if layer is not None:
        options["output_hidden_states"] = True
    if side and "interpolate_pos_encoding" in inspect.signature(run).parameters:
        options["interpolate_pos_encoding"] = True

    def forward(batch: Tensor) -> Tensor:
        output = run(pixel_values=batch.contiguous(), **options)
        last = output.last_hidden_state
        if has_trained_pooler and output.get("pooler_output") is not None:
            pooled = output.pooler_output.flatten(1)
        elif last.ndim == 3:  # tokens, of which the first is the class token
            pooled = last[:, 0]
        else:  # feature maps
            pooled = last.mean(dim=(2, 3))
        if layer is None:
            return pooled
        return torch.cat([pooled, _layer_mean(output.hidden_states[1:], layer)], dim=1)

    return _load_processor(folder, side), forward


def _load_processor(folder: Path, side: int | None) -> Preprocess:
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, **SAFELY)
    sizes = _scaled_sizes(processor.to_dict(), side) if side else {}

    def preprocess(image: Image.Image) -> Tensor:
        return processor(images=image, return_tensors="pt", **sizes)["pixel_values"][0]

    return preprocess


def _scaled_sizes(config: dict[str, Any], side: int) -> dict[str, dict[str, int]]:
    """Scale a processor's sizes to end at `side`. What it resizes to and crops keep their ratio."""
    steps = ["size", "crop_size"] if config.get("do_center_crop") else ["size"]
    final_lengths = [length for length in config[steps[-1]].values() if length]
    scale = side / min(final_lengths)
    sizes = {}
    for step in steps:
        lengths = config[step].items()
        sizes[step] = {edge: round(length * scale) for edge, length in lengths if length}
    return sizes


def _layer_mean(layers: Sequence[Tensor], layer: int) -> Tensor:
    """Average a layer, counted from 1, over its tokens or over its feature map."""
    if not 1 <= layer <= len(layers):
        raise ValueError(f"its layers are 1 to {len(layers)}.")
    output = layers[layer - 1]
    return output.mean(dim=1) if output.ndim == 3 else output.mean(dim=(2, 3))
