"""Any text model of transformers, pooled as its sentence-transformers files say, or by the mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from fairteach.embeddings.embedder import Embedder, Embedding
from fairteach.embeddings.weights import (
    SAFELY,
    WEIGHTS,
    explaining_failure,
    full_precision,
    load_transformer,
    read_settings,
)
from fairteach.training.device import choose_device

Layer = Callable[[Tensor], Tensor]
USUAL_TOKENS = 512  # the most that a model reads, unless it was trained on sentences of more
CHARACTERS_PER_TOKEN = 50  # what lies beyond is not even split into tokens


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
        A longer text is embedded by its start.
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
        tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="right", **SAFELY)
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
        max_characters = CHARACTERS_PER_TOKEN * self.max_tokens
        inputs = [self._as_expected(text[:max_characters]) for text in texts]
        token_ids = self.tokenizer(inputs, verbose=False)["input_ids"]
        truncated = []
        for row, text in enumerate(texts):
            truncated.append(len(token_ids[row]) > self.max_tokens or len(text) > max_characters)
            # A language model's tokenizer adds no token of its own, so an empty text has none.
            if not token_ids[row]:
                inputs[row] = self.tokenizer.pad_token
        vectors = self._forward(inputs).cpu().numpy()
        return list(map(Embedding, vectors, truncated))

    def _as_expected(self, text: str) -> str:
        text = self.prompt + text.encode(errors="replace").decode()  # a lone surrogate is no text
        return text.lower() if self.lower_case else text

    def _forward(self, inputs: list[str]) -> Tensor:
        batch = self.tokenizer(
            inputs, padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt"
        )
        token_ids = batch["input_ids"].to(self.device)
        mask = batch["attention_mask"].to(self.device)
        with full_precision():
            tokens = self.network(input_ids=token_ids, attention_mask=mask).last_hidden_state
            pooled = [POOLINGS[name](tokens, mask[..., None]) for name in self.poolings]
            vectors = torch.cat(pooled, dim=1)
            for layer in self.layers:
                vectors = layer(vectors)
        return vectors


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
