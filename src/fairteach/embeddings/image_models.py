"""Any image model of timm or transformers, with its own preprocessing and pooling."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fairteach.embeddings.loading import SAFELY, full_precision, refusing, settings, transformer
from fairteach.embeddings.weights import WEIGHTS, require_extra
from fairteach.training.device import choose_device

if TYPE_CHECKING:
    from fairteach.embeddings.embedder import Embedder

Prepare = Callable[[Image.Image], Tensor]
Forward = Callable[[Tensor], Tensor]
MAX_ASPECT = 16  # a strip would take gigabytes, once its short side is scaled up


@dataclass(frozen=True)
class ImageModel:
    prepare: Prepare
    forward: Forward
    device: torch.device

    @classmethod
    def load(cls, embedder: "Embedder") -> Self:
        folder, device = embedder.folder, choose_device(embedder.device)
        with refusing(embedder.name, "images"):
            is_timm = "architecture" in settings(folder / "config.json")
            require_extra("timm" if is_timm else "transformers")
            read = _of_timm if is_timm else _of_transformers
            model = cls(*read(folder, embedder.side, embedder.layer, device), device)
            model._try_out()
        return model

    def __call__(self, images: Iterable[Image.Image]) -> np.ndarray:
        batch = torch.stack([self.prepare(_no_strip(image)) for image in images])
        with full_precision():
            batch = batch.to(self.device, memory_format=torch.channels_last)
            return self.forward(batch).cpu().numpy()

    def _try_out(self) -> None:
        square = Image.radial_gradient("L").convert("RGB")
        if self.prepare(square).shape != self.prepare(square.resize((256, 128))).shape:
            raise ValueError("it takes each image at its own shape, and not at one size.")
        first, second = self([square, square])
        if not np.allclose(first, second, rtol=1e-3, atol=1e-3):
            raise ValueError("it gives other numbers for the same image each time.")


def _no_strip(image: Image.Image) -> Image.Image:
    width, height = (min(side, MAX_ASPECT * min(image.size)) for side in image.size)
    if (width, height) == image.size:
        return image
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _of_timm(
    folder: Path, side: int | None, layer: int | None, device: torch.device
) -> tuple[Prepare, Forward]:
    import timm

    if not (folder / WEIGHTS).exists():  # timm would look on, and for pickles
        raise ValueError(f"it has no {WEIGHTS}.")
    given = settings(folder / "config.json")
    fixed = side and given.get("pretrained_cfg", given).get("fixed_input_size")
    network: Any = timm.create_model(
        f"local-dir:{folder}", pretrained=True, num_classes=0, img_size=side if fixed else None
    )
    how = timm.data.resolve_model_data_config(network, {"img_size": side})
    network.eval().to(device, memory_format=torch.channels_last)

    def forward(x: Tensor) -> Tensor:
        if layer is None:
            return network(x)
        last, layers = network.forward_intermediates(x)
        return torch.cat([network.forward_head(last), _mean_of(layers, layer)], 1)

    return timm.data.create_transform(**how), forward


def _of_transformers(
    folder: Path, side: int | None, layer: int | None, device: torch.device
) -> tuple[Prepare, Forward]:
    if not any(folder.glob("*processor_config.json")):
        raise ValueError("it has no preprocessor_config.json, so it may be a model of text.")
    model, lacking = transformer(folder, unused=("pooler", "mask_token"))
    if model.config.is_encoder_decoder:
        raise ValueError("it is an encoder with a decoder, and gives no one vector for an image.")
    run = getattr(model.to(device), "get_image_features", model.forward)  # the first is CLIP's
    options = {} if layer is None else {"output_hidden_states": True}
    if side and "interpolate_pos_encoding" in inspect.signature(run).parameters:
        options["interpolate_pos_encoding"] = True
    pools = not any("pooler" in key for key in lacking)

    def forward(x: Tensor) -> Tensor:
        output = run(pixel_values=x.contiguous(), **options)
        last = output.last_hidden_state  # tokens, of which the first is the class token, or maps
        if pools and output.get("pooler_output") is not None:
            pooled = output.pooler_output.flatten(1)
        else:
            pooled = last[:, 0] if last.ndim == 3 else last.mean((2, 3))
        if layer is None:
            return pooled
        return torch.cat([pooled, _mean_of(output.hidden_states[1:], layer)], 1)

    return _processor(folder, side), forward


def _processor(folder: Path, side: int | None) -> Prepare:
    """At another side, it keeps the proportion of what it resizes to and what it crops."""
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, **SAFELY)
    own, sizes = processor.to_dict(), {}
    if side:
        names = ["size", "crop_size"] if own.get("do_center_crop") else ["size"]
        scale = side / min(filter(None, own[names[-1]].values()))
        sizes = {
            name: {edge: round(length * scale) for edge, length in own[name].items() if length}
            for name in names
        }
    return lambda image: processor(images=image, return_tensors="pt", **sizes)["pixel_values"][0]


def _mean_of(layers: Sequence[Tensor], layer: int) -> Tensor:
    """Over a layer's tokens, or over its map."""
    if not 1 <= layer <= len(layers):
        raise ValueError(f"its layers are 1 to {len(layers)}.")
    x = layers[layer - 1]
    return x.mean(1) if x.ndim == 3 else x.mean((2, 3))
