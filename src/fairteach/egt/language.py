"""Any causal language model of transformers: as it comes, and fine-tuned with a token a group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairteach.egt.experiment import Conditional
from fairteach.embeddings.weights import SAFELY
from fairteach.errors import InputError, require
from fairteach.training.device import Compute

PAD = -1
GROUP_RATE = 30  # times the others' rate. At theirs, the model ignores the group's token.
BUCKETS = 3  # A batch runs in so many parts of like length, which leaves little padding.
# In bf16 a CPU compiles a kernel for each new shape, so shapes change only in these steps.
LENGTH_STEP = 4
BATCH_STEP = 16


@dataclass(frozen=True)
class Pretrained:
    """A causal language model and its tokenizer, for texts of at most `max_tokens`."""

    tokenizer: Any
    network: Any
    max_tokens: int
    compute: Compute

    @classmethod
    def load(cls, folder: Path, name: str, max_tokens: int, compute: Compute) -> Self:
        """Load a model from a folder, with no code of its own. Messages call it `name`."""
        require("pretrained", "A pretrained model")
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, **SAFELY)
            if tokenizer.eos_token_id is None:
                raise ValueError("it has no token that ends a text.")
            # With kernels, it would fetch code from the hub once it trains on a GPU.
            network = AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, use_kernels=False, **SAFELY
            )
        except Exception as error:  # each architecture has its own
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"`{name}` is no causal language model: {cause}") from error
        positions = getattr(network.config, "max_position_embeddings", math.inf)
        if max_tokens + 2 > positions:  # a text follows a prompt of two tokens
            raise InputError(f"`{name}` reads {positions} tokens. Lower `max_tokens`.")
        return cls(tokenizer, network.to(compute.device).eval(), max_tokens, compute)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return each text's tokens, then the end of the text if there is room, and then `PAD`."""
        ids = np.full((len(texts), self.max_tokens), PAD, np.int32)
        for row, tokens in zip(ids, self._tokens([f" {text}" for text in texts]), strict=True):
            kept = [*tokens, self.tokenizer.eos_token_id][: self.max_tokens]
            row[: len(kept)] = kept
        return ids

    def decode(self, ids: np.ndarray) -> list[str]:
        """Turn tokens by [text, position] back into texts."""
        tokens = [row[row != PAD].tolist() for row in ids]
        texts = self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [text.strip() for text in texts]

    def embed(self, text: str) -> Tensor:
        """Return a text's input embeddings, by [token, feature]."""
        ids = torch.tensor(self._tokens([text])[0], device=self.compute.device)
        return self.network.get_input_embeddings()(ids)

    @torch.no_grad()
    def next_lines(self, examples: Sequence[str], count: int) -> list[str]:
        """Draw what the model, as it comes, writes on the line after the examples."""
        end = torch.tensor([self.tokenizer.eos_token_id], device=self.compute.device)
        embed = self.network.get_input_embeddings()
        room = getattr(self.network.config, "max_position_embeddings", 2048) - self.max_tokens
        lines = self.embed("".join(f"{text}\n" for text in examples))
        prompt = torch.cat([embed(end), lines])[-room:]
        line_break = self._tokens(["\n"])[0][-1]
        chosen = torch.zeros(count, dtype=torch.long, device=self.compute.device)
        ends = [self.tokenizer.eos_token_id, line_break]
        ids = self.write(prompt[None], chosen, ends)
        return [text.partition("\n")[0] for text in self.decode(ids.cpu().numpy())]

    def write(self, prompts: Tensor, chosen: Tensor, ends: list[int]) -> Tensor:
        """Draw texts from the model's own distribution, as tokens by [text, position].

        Parameters
        ----------
        prompts : tensor of shape (n_prompts, n_tokens, n_features)
            The embedded prompts. Each is read once, however many texts follow it.
        chosen : tensor of shape (n_texts,)
            The prompt of each text.
        ends : list of int
            The tokens that end a text. What follows is `PAD`.
        """
        device = prompts.device
        embed = self.network.get_input_embeddings()
        uniform = torch.rand(len(chosen), self.max_tokens, 1, device=device)
        ids = torch.full((len(chosen), self.max_tokens), PAD, device=device)
        end_tokens = torch.tensor(ends, device=device)
        rows = torch.arange(len(chosen), device=device)
        ended = torch.zeros(len(chosen), dtype=torch.bool, device=device)
        with self.compute.autocast():
            state = self.network(inputs_embeds=prompts, use_cache=True)
            logits = state.logits[chosen, -1]
            cache = state.cache
            cache.reorder_cache(chosen)
            for position in range(self.max_tokens):
                cumulative = logits.float().softmax(1).cumsum(1)
                draws = uniform[rows, position] * cumulative[:, -1:]
                tokens = torch.searchsorted(cumulative, draws)
                ids[rows, position] = tokens[:, 0].masked_fill(ended, PAD)

                ended = ended | (tokens == end_tokens).any(1)
                needed = _rounded_up(int((~ended).sum()), BATCH_STEP)
                if needed == 0 or position + 1 == self.max_tokens:
                    break
                if needed < len(rows):
                    kept = ended.int().argsort(stable=True)[:needed]
                    cache.reorder_cache(kept)
                    rows = rows[kept]
                    ended = ended[kept]
                    tokens = tokens[kept]
                state = self.network(inputs_embeds=embed(tokens), cache=cache, use_cache=True)
                logits = state.logits[:, -1]
        return ids

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


class LanguageModel(Conditional):
    """A pretrained model that is fine-tuned with one more token for each group.

    A text follows the end-of-text token and its group's token, which starts as the group's name.
    The vocabulary is cut to the tokens of the corpus: a small model spends most of its time there.
    The logits come from the whole network, since some models scale or cap them after the head.
    """

    vocabulary: Tensor
    names: Tensor

    @torch.no_grad()
    def __init__(self, pretrained: Pretrained, corpus: np.ndarray, groups: Sequence[str]) -> None:
        super().__init__()
        network = pretrained.network
        end = pretrained.tokenizer.eos_token_id
        vocabulary = np.union1d(corpus[corpus != PAD], [end])
        kept = torch.tensor(vocabulary, device=pretrained.compute.device)
        self.pretrained = pretrained
        self.end = int(np.searchsorted(vocabulary, end))
        names = torch.stack([pretrained.embed(f" {name}").mean(0) for name in [*groups, "Text"]])
        self.register_buffer("vocabulary", kept)
        self.register_buffer("names", names)
        self.shift = nn.Parameter(torch.zeros_like(names))
        embeddings = network.get_input_embeddings()(kept)
        self.embed = nn.Embedding.from_pretrained(embeddings, freeze=False)
        network.set_input_embeddings(self.embed)
        network.set_output_embeddings(_cut_head(network.get_output_embeddings(), kept))
        self.network = network

    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        """Return each text's negative log-likelihood: a sum over its tokens, as in a KL."""
        present = x != PAD
        tokens = torch.searchsorted(self.vocabulary, x.long().contiguous())
        inputs = torch.cat([self._prompts()[groups], self.embed(tokens[:, :-1])], 1)
        # What follows the first token of the prompt is no part of the text.
        targets = F.pad(tokens.masked_fill(~present, PAD), (1, 0), value=PAD)
        lengths, order = (present.sum(1) + 1).sort(stable=True)
        losses = []
        # On short texts plain attention is fastest, and many times so in bf16 on a CPU.
        with self.pretrained.compute.autocast(), sdpa_kernel(SDPBackend.MATH):
            for rows, of_rows in zip(order.chunk(BUCKETS), lengths.chunk(BUCKETS), strict=True):
                length = _rounded_up(int(of_rows[-1]), LENGTH_STEP)
                logits = self.network(inputs_embeds=inputs[rows, :length], use_cache=False).logits
                by_token = F.cross_entropy(
                    logits.flatten(0, 1).float(),
                    targets[rows, :length].flatten(),
                    ignore_index=PAD,
                    reduction="none",
                )
                losses.append(by_token.view(len(rows), -1).sum(1))
        return torch.cat(losses)[order.argsort()]

    def sample(self, groups: Tensor) -> Tensor:
        """Draw one text for each of `groups`, in the pretrained model's tokens."""
        ids = self.pretrained.write(self._prompts(), groups, [self.end])
        return self.vocabulary[ids].masked_fill(ids == PAD, PAD)

    def _prompts(self) -> Tensor:
        """Return the two embedded tokens before a text, by [group, token, feature]."""
        group_tokens = self.names + GROUP_RATE * self.shift
        end_tokens = self.embed.weight[self.end].expand_as(group_tokens)
        return torch.stack([end_tokens, group_tokens], 1)


def _cut_head(head: nn.Linear, kept: Tensor) -> nn.Linear:
    """Return the output layer for only the tokens that are `kept`."""
    cut = nn.Linear(head.in_features, len(kept), bias=head.bias is not None, device=kept.device)
    cut.load_state_dict({name: values[kept] for name, values in head.state_dict().items()})
    return cut


def _rounded_up(count: int, step: int) -> int:
    return step * math.ceil(count / step)
