"""The networks that embed: any image model of timm or transformers, and any text model.

Each gets its own preprocessing and pooling. A text model with no sentence-transformers files is
pooled by the mean.
"""

import inspect
import math
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from fairteach.data.images import ImageSource
from fairteach.embeddings.embedder import BATCH_SIZE, Embedder, Embedding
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
DECODED_SIDES = 3  # a large image is decoded at no less than this many times the network's side
MAX_DECODERS = 8  # each holds one image at its decoded size
GPU_BATCH_SIZE = 64
USUAL_TOKENS = 512  # the most that a model reads, unless it was trained on sentences of more


@dataclass(frozen=True)
class ImageModel:
    """A loaded model of images, which gives a row of numbers for each."""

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

    def __call__(self, prepared: Sequence[Tensor]) -> np.ndarray:
        with full_precision():
            batch = torch.stack(list(prepared)).to(self.device, memory_format=torch.channels_last)
            return self.forward(batch).cpu().numpy()

    def embed(self, images: ImageSource, rows: list[int]) -> Generator[np.ndarray, None, None]:
        """Yield these images' embeddings. Threads decode one batch ahead of the network."""
        least_side = DECODED_SIDES * max(self.preprocess(_test_image()).shape[1:])
        size = GPU_BATCH_SIZE if self.device.type == "cuda" else BATCH_SIZE
        batches = [rows[start : start + size] for start in range(0, len(rows), size)]

        def prepare(row: int) -> Tensor:
            return self.preprocess(_limit_aspect(images.open(row, least_side)))

        # Decoders swap the process's warning filters. This puts them back, once all threads end.
        n_threads = min(torch.get_num_threads(), MAX_DECODERS)
        with warnings.catch_warnings(), ThreadPoolExecutor(n_threads) as pool:
            ahead = pool.map(prepare, batches[0])
            for next_batch in [*batches[1:], []]:
                prepared = list(ahead)
                ahead = pool.map(prepare, next_batch)
                yield from self(prepared)

    def _try_out(self) -> None:
        """Refuse a model whose images cannot be batched, or whose output is random."""
        square = self.preprocess(_test_image())
        if square.shape != self.preprocess(_test_image().resize((256, 128))).shape:
            raise ValueError("it takes each image at its own shape, and not at one size.")
        first, second = self([square, square])
        if not np.allclose(first, second, rtol=1e-3, atol=1e-3):
            raise ValueError("it gives other numbers for the same image each time.")


def _test_image() -> Image.Image:
    return Image.radial_gradient("L").convert("RGB")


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


Layer = Callable[[Tensor], Tensor]


def _last_token(tokens: Tensor, mask: Tensor) -> Tensor:
    lengths = mask[..., 0].sum(dim=1)
    return tokens[torch.arange(len(tokens), device=tokens.device), lengths - 1]


POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, mask: tokens[:, 0],
    "max": lambda tokens, mask: tokens.masked_fill(mask == 0, -torch.inf).amax(1),
    "mean": lambda tokens, mask: (tokens * mask).sum(1) / mask.sum(1),
    "mean_sqrt_len": lambda tokens, mask: (tokens * mask).sum(1) / mask.sum(1).sqrt(),
    "lasttoken": _last_token,
}
"""From [text, token, feature], and a mask [text, token, 1] that is 0 on the padding at the end."""
ACTIVATIONS: dict[str, Layer] = {"Identity": torch.nn.Identity(), "Tanh": torch.tanh}


@dataclass(frozen=True)
class TextModel:
    """A loaded model of text. Call it with a batch of texts to get an embedding for each.

    Attributes
    ----------
    tokenizer, network
        As transformers loads them.
    poolings : list of str
        Keys of `POOLINGS`, whose results are concatenated.
    layers : list of callables
        What is applied after the pooling.
    max_tokens : int
        A longer text is read in equal windows, whose pooled vectors are averaged.
    prompt : str
        What the model expects in front of every text.
    lower_case : bool
        Whether it expects lower case.
    device : torch.device
        Where it runs.
    """

    tokenizer: Any
    network: Any
    poolings: list[str]
    layers: list[Layer]
    max_tokens: int
    prompt: str
    lower_case: bool
    device: torch.device

    @classmethod
    def load(cls, embedder: Embedder) -> Self:
        """Load an embedder's model, and try it out."""
        device = choose_device(embedder.device)
        with explaining_failure(embedder.name, "texts"):
            model = cls._read(embedder.folder, device)
            model(["A first try."])
        return model

    @classmethod
    def _read(cls, folder: Path, device: torch.device) -> Self:
        from transformers import AutoTokenizer

        if not any(folder.glob("tokenizer*")) and not any(folder.glob("vocab.*")):
            raise ValueError("it has no tokenizer, so it may be a model of images.")
        network, _ = load_transformer(folder, unused=("pooler", "decoder."))
        if hasattr(network, "decoder"):
            network = network.get_encoder()
        tokenizer = AutoTokenizer.from_pretrained(folder, **SAFELY)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

        config = read_settings(folder / "sentence_bert_config.json")
        max_tokens = min(
            config.get("max_seq_length") or USUAL_TOKENS,
            getattr(network.config, "max_position_embeddings", USUAL_TOKENS),
            tokenizer.model_max_length,
        )
        poolings, layers = _read_modules(folder, device)
        return cls(
            tokenizer=tokenizer,
            network=network.to(device),
            poolings=poolings,
            layers=layers,
            max_tokens=max_tokens,
            prompt=_read_prompt(folder),
            lower_case=config.get("do_lower_case", False),
            device=device,
        )

    def __call__(self, texts: list[str]) -> list[Embedding]:
        inputs = [self._as_expected(text) for text in texts]
        encoded = self.tokenizer(inputs, return_special_tokens_mask=True, verbose=False)
        token_ids = encoded["input_ids"]
        windows_by_text = list(map(self._windows, token_ids, encoded["special_tokens_mask"]))
        windows = [window for of_text in windows_by_text for window in of_text]
        with full_precision():
            starts = range(0, len(windows), BATCH_SIZE)
            pooled = torch.cat([self._pool(windows[at : at + BATCH_SIZE]) for at in starts])
            pooled_by_text = pooled.split(list(map(len, windows_by_text)))
            vectors = torch.stack([of_text.mean(dim=0) for of_text in pooled_by_text])
            for layer in self.layers:
                vectors = layer(vectors)
        unreadable = map(self._is_unreadable, inputs, token_ids)
        return list(map(Embedding, vectors.cpu().numpy(), unreadable))

    def _as_expected(self, text: str) -> str:
        text = self.prompt + text
        return text.lower() if self.lower_case else text

    def _windows(self, token_ids: list[int], is_special: list[int]) -> list[list[int]]:
        """Cut a text's tokens into windows. Each gets the special tokens and the prompt."""
        if len(token_ids) <= self.max_tokens:
            # A language model's tokenizer adds no token of its own, so an empty text has none.
            return [token_ids or [self.tokenizer.pad_token_id]]
        prompt = self.tokenizer.tokenize(self._as_expected("").rstrip())
        start = len(list(takewhile(bool, is_special))) + len(prompt)
        end = len(token_ids) - len(list(takewhile(bool, reversed(is_special))))
        opening = token_ids[:start]
        closing = token_ids[end:]
        room = self.max_tokens - len(opening) - len(closing)
        parts = np.array_split(token_ids[start:end], math.ceil((end - start) / room))
        return [opening + part.tolist() + closing for part in parts]

    def _pool(self, windows: list[list[int]]) -> Tensor:
        """Run the network on a batch of windows, and pool the tokens of each."""
        rows = [torch.tensor(window) for window in windows]
        padding = self.tokenizer.pad_token_id
        token_ids = pad_sequence(rows, batch_first=True, padding_value=padding).to(self.device)
        mask = pad_sequence(list(map(torch.ones_like, rows)), batch_first=True).to(self.device)
        tokens = self.network(input_ids=token_ids, attention_mask=mask).last_hidden_state
        pooled = [POOLINGS[name](tokens, mask[..., None]) for name in self.poolings]
        return torch.cat(pooled, dim=1)

    def _is_unreadable(self, text: str, token_ids: list[int]) -> bool:
        """Say whether the tokenizer lacks a text's script, and so loses half of its letters."""
        if text.isascii() or self.tokenizer.unk_token_id not in token_ids:
            return False
        kept = self.tokenizer.decode(token_ids, skip_special_tokens=True)
        return sum(map(str.isalpha, kept)) < sum(map(str.isalpha, text)) / 2


def _read_prompt(folder: Path) -> str:
    config = read_settings(folder / "config_sentence_transformers.json")
    prompts = config.get("prompts", {})
    return prompts.get(config.get("default_prompt_name"), "")


def _read_modules(folder: Path, device: torch.device) -> tuple[list[str], list[Layer]]:
    """Read what sentence-transformers does after the network: the poolings, and then layers."""
    poolings = ["mean"]
    layers: list[Layer] = []
    for module in read_settings(folder / "modules.json"):
        kind = module["type"].rpartition(".")[2]
        module_folder = folder / module["path"]
        if kind == "Pooling":
            poolings = _read_poolings(module_folder)
        elif kind == "Normalize":
            layers.append(F.normalize)
        elif kind == "Dense":
            layers += _read_dense(module_folder, device)
        elif kind != "Transformer":
            raise ValueError(f"its module {kind} is not supported.")
    return poolings, layers


def _read_dense(folder: Path, device: torch.device) -> list[Layer]:
    """Read a linear layer and its activation."""
    activation = read_settings(folder / "config.json")["activation_function"].rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise ValueError(f"its activation {activation} is not supported.")
    parameters = {
        name.removeprefix("linear."): tensor.to(device)
        for name, tensor in load_file(folder / WEIGHTS).items()
    }
    return [partial(F.linear, **parameters), ACTIVATIONS[activation]]


def _read_poolings(folder: Path) -> list[str]:
    """Read the names of the poolings. Older files have flags, as `pooling_mode_mean_tokens`."""
    config = read_settings(folder / "config.json")
    flags = [key for key, is_on in config.items() if is_on and key.startswith("pooling_mode_")]
    modes = config.get("pooling_mode") or flags
    if isinstance(modes, str):
        modes = [modes]
    names = [
        mode.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
        for mode in modes
    ]
    if not names or not set(names) <= set(POOLINGS):
        raise ValueError(f"its pooling ({', '.join(names) or 'none'}) is not supported.")
    return names
