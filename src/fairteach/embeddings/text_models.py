"""Any text model of transformers, pooled as its sentence-transformers files say, or by the mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from fairteach.embeddings.embedder import Entry
from fairteach.embeddings.loading import SAFELY, full_precision, refusing, settings, transformer
from fairteach.embeddings.weights import WEIGHTS, require_extra
from fairteach.training.device import choose_device

if TYPE_CHECKING:
    from fairteach.embeddings.embedder import Embedder

USUAL_TOKENS = 512  # the most that a model reads, unless it was trained on sentences of more
CHARACTERS = 50  # for each token. What lies beyond is not even split into tokens.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda x, mask: x[:, 0],
    "max": lambda x, mask: x.masked_fill(mask == 0, -torch.inf).amax(1),
    "mean": lambda x, mask: (x * mask).sum(1) / mask.sum(1),
    "mean_sqrt_len": lambda x, mask: (x * mask).sum(1) / mask.sum(1).sqrt(),
    "lasttoken": lambda x, mask: (x * (mask.cumsum(1) == mask.sum(1, True)) * mask).sum(1),
}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"Identity": lambda x: x, "Tanh": torch.tanh}


@dataclass(frozen=True)
class TextModel:
    tokenizer: Any
    network: Any
    poolings: list[str]
    layers: list[Callable[[Tensor], Tensor]]
    """Those after the pooling."""
    max_tokens: int
    prompt: str
    lower_case: bool
    device: torch.device

    @classmethod
    def load(cls, embedder: "Embedder") -> Self:
        folder, device = embedder.folder, choose_device(embedder.device)
        with refusing(embedder.name, "texts"):
            require_extra()
            from transformers import AutoTokenizer

            if not any(folder.glob("tokenizer*")) and not any(folder.glob("vocab.*")):
                raise ValueError("it has no tokenizer, so it may be a model of images.")
            network, _ = transformer(folder, unused=("pooler", "decoder."))
            network = network.get_encoder() if hasattr(network, "decoder") else network
            tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="right", **SAFELY)
            tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
            reading = settings(folder / "sentence_bert_config.json")
            positions = getattr(network.config, "max_position_embeddings", USUAL_TOKENS)
            wanted = reading.get("max_seq_length") or USUAL_TOKENS
            prompts = settings(folder / "config_sentence_transformers.json")
            model = cls(
                tokenizer,
                network.to(device),
                *_modules(folder, device),
                min(wanted, positions, tokenizer.model_max_length),
                prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), ""),
                reading.get("do_lower_case", False),
                device,
            )
            model(["A first try."])
        return model

    def __call__(self, texts: list[str]) -> list[Entry]:
        starts = [self._as_read(text[: CHARACTERS * self.max_tokens]) for text in texts]
        whole = self.tokenizer(starts, verbose=False)["input_ids"]
        cut = [
            len(tokens) > self.max_tokens or len(text) > CHARACTERS * self.max_tokens
            for text, tokens in zip(texts, whole, strict=True)
        ]
        # A language model's tokenizer adds no token of its own, and so has none for an empty text.
        starts = [
            start if tokens else self.tokenizer.pad_token
            for start, tokens in zip(starts, whole, strict=True)
        ]
        batch = self.tokenizer(
            starts, padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt"
        )
        ids, mask = (batch[name].to(self.device) for name in ("input_ids", "attention_mask"))
        with full_precision():
            tokens = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
            x = torch.cat([POOLINGS[name](tokens, mask[..., None]) for name in self.poolings], 1)
            for layer in self.layers:
                x = layer(x)
        return list(zip(x.cpu().numpy(), cut, strict=True))

    def _as_read(self, text: str) -> str:
        text = self.prompt + text.encode(errors="replace").decode()  # a lone surrogate is no text
        return text.lower() if self.lower_case else text


def _modules(
    folder: Path, device: torch.device
) -> tuple[list[str], list[Callable[[Tensor], Tensor]]]:
    poolings = ["mean"]
    layers: list[Callable[[Tensor], Tensor]] = []
    for module in settings(folder / "modules.json"):
        kind, place = module["type"].rpartition(".")[2], folder / module["path"]
        how = settings(place / "config.json")
        if kind == "Pooling":
            poolings = _poolings(how)
        elif kind == "Normalize":
            layers.append(F.normalize)
        elif kind == "Dense":
            activation = how["activation_function"].rpartition(".")[2]
            if activation not in ACTIVATIONS:
                raise ValueError(f"its activation {activation} is not supported.")
            held = load_file(place / WEIGHTS)
            held = {name.removeprefix("linear."): each.to(device) for name, each in held.items()}
            layers += [partial(F.linear, **held), ACTIVATIONS[activation]]
        elif kind != "Transformer":
            raise ValueError(f"its module {kind} is not supported.")
    return poolings, layers


def _poolings(how: dict[str, Any]) -> list[str]:
    """Older files have flags, such as `pooling_mode_mean_tokens`, and newer ones have names."""
    flagged = [key for key, on in how.items() if on and key.startswith("pooling_mode_")]
    given = how.get("pooling_mode") or flagged
    names = [
        name.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
        for name in ([given] if isinstance(given, str) else given)
    ]
    if not names or set(names) - set(POOLINGS):
        raise ValueError(f"its pooling ({', '.join(names) or 'none'}) is not supported.")
    return names
