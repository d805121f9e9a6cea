"""Any causal language model of transformers: as it comes, and fine-tuned with a token a group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.egt.experiment import Conditional
from fairteach.embeddings.weights import SAFELY, require_extra
from fairteach.errors import InputError
from fairteach.training.device import Compute

PAD = -1
GROUP_RATE = 30  # times the others' rate. At theirs, the model ignores the group's token.


@dataclass(frozen=True)
class Pretrained:
    tokenizer: Any
    network: Any
    max_tokens: int
    compute: Compute

    @classmethod
    def load(cls, folder: Path, name: str, max_tokens: int, compute: Compute) -> Self:
        require_extra()
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, **SAFELY)
            if tokenizer.eos_token_id is None:
                raise ValueError("it has no token that ends a text.")
            network = AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, **SAFELY
            )
        except Exception as error:  # each architecture has its own
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"`{name}` is no causal language model: {cause}") from error
        if max_tokens + 2 > (positions := getattr(network.config, "max_position_embeddings", 1e9)):
            raise InputError(f"`{name}` reads {positions} tokens. Lower `max_tokens`.")
        return cls(tokenizer, network.to(compute.device).eval(), max_tokens, compute)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """[text, position]: its tokens, the end of the text if there is room, and then `PAD`."""
        ids = np.full((len(texts), self.max_tokens), PAD, np.int32)
        for row, tokens in zip(ids, self._tokens([f" {text}" for text in texts]), strict=True):
            kept = [*tokens, self.tokenizer.eos_token_id][: self.max_tokens]
            row[: len(kept)] = kept
        return ids

    def decode(self, ids: np.ndarray) -> list[str]:
        kept = [row[row != PAD].tolist() for row in ids]
        return [
            text.strip() for text in self.tokenizer.batch_decode(kept, skip_special_tokens=True)
        ]

    def embed(self, text: str) -> Tensor:
        """[token, feature]"""
        ids = torch.tensor(self._tokens([text])[0], device=self.compute.device)
        return self.network.get_input_embeddings()(ids)

    @torch.no_grad()
    def next_lines(self, examples: Sequence[str], count: int) -> list[str]:
        """What the model, as it comes, writes on the line after the examples."""
        end = torch.tensor([self.tokenizer.eos_token_id], device=self.compute.device)
        embed, head = self.network.get_input_embeddings(), self.network.get_output_embeddings()
        room = getattr(self.network.config, "max_position_embeddings", 2048) - self.max_tokens
        lines = self.embed("".join(f"{text}\n" for text in examples))
        prompt = torch.cat([embed(end), lines])[-room:]
        ends = [self.tokenizer.eos_token_id, self._tokens(["\n"])[0][-1]]
        copies = torch.zeros(count, dtype=torch.long, device=self.compute.device)
        ids = self.write(prompt[None], copies, embed, head, ends)
        return [text.partition("\n")[0] for text in self.decode(ids.cpu().numpy())]

    def write(
        self,
        prompts: Tensor,
        chosen: Tensor,
        embed: Callable[[Tensor], Tensor],
        head: Callable[[Tensor], Tensor],
        ends: list[int],
    ) -> Tensor:
        """Tokens after each of `prompts[chosen]`, drawn from the model's own distribution."""
        device, body = prompts.device, self.network.base_model
        uniform = torch.rand(len(chosen), self.max_tokens, 1, device=device)
        ids = torch.full((len(chosen), self.max_tokens), PAD, device=device)
        writing, last = torch.arange(len(chosen), device=device), torch.tensor(ends, device=device)
        with self.compute.autocast():
            state = body(inputs_embeds=prompts, use_cache=True)
            cache, hidden = state.cache, state.last_hidden_state[chosen, -1]
            cache.reorder_cache(chosen)
            for position in range(self.max_tokens):
                below = head(hidden).float().softmax(1).cumsum(1)
                tokens = torch.searchsorted(below, uniform[writing, position] * below[:, -1:])
                ids[writing, position] = tokens[:, 0]
                going = (tokens != last).all(1).nonzero()[:, 0]
                if not len(going):
                    break
                if len(going) < len(writing):
                    cache.reorder_cache(going)
                writing, inputs = writing[going], embed(tokens[going])
                state = body(inputs_embeds=inputs, cache=cache, use_cache=True)
                hidden = state.last_hidden_state[:, -1]
        return ids

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


class LanguageModel(Conditional):
    """A text follows the end-of-text token and its group's token, which starts as the group's name.

    The vocabulary is cut to the tokens of the corpus: a small model spends most of its time there.
    """

    vocabulary: Tensor
    names: Tensor

    @torch.no_grad()
    def __init__(self, pretrained: Pretrained, corpus: np.ndarray, groups: Sequence[str]) -> None:
        super().__init__()
        network, end = pretrained.network, pretrained.tokenizer.eos_token_id
        vocabulary = np.union1d(corpus[corpus != PAD], [end])
        kept = torch.tensor(vocabulary, device=pretrained.compute.device)
        self.pretrained, self.end = pretrained, int(np.searchsorted(vocabulary, end))
        names = torch.stack([pretrained.embed(f" {name}").mean(0) for name in [*groups, "Text"]])
        self.register_buffer("vocabulary", kept)
        self.register_buffer("names", names)
        self.shift = nn.Parameter(torch.zeros_like(names))
        self.embed = nn.Embedding.from_pretrained(
            network.get_input_embeddings()(kept), freeze=False
        )
        self.head = nn.Parameter(network.get_output_embeddings().weight[kept])
        network.set_input_embeddings(self.embed)
        self.body = network.base_model

    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        """Each text's negative log-likelihood: a sum over its tokens, as in a KL divergence."""
        x = x[:, : int((x != PAD).sum(1).max())]
        present, tokens = x != PAD, torch.searchsorted(self.vocabulary, x.long().contiguous())
        inputs = torch.cat([self._prompts()[groups], self.embed(tokens[:, :-1])], 1)
        with self.pretrained.compute.autocast():
            hidden = self.body(inputs_embeds=inputs, use_cache=False).last_hidden_state[:, 1:]
            logits = F.linear(hidden[present], self.head)
        each = F.cross_entropy(logits.float(), tokens[present], reduction="none")
        return torch.zeros(x.shape, device=x.device).index_put((present,), each).sum(1)

    def sample(self, groups: Tensor) -> Tensor:
        ids = self.pretrained.write(
            self._prompts(), groups, self.embed, lambda x: F.linear(x, self.head), [self.end]
        )
        return self.vocabulary[ids].masked_fill(ids == PAD, PAD)

    def _prompts(self) -> Tensor:
        named = self.names + GROUP_RATE * self.shift
        return torch.stack([self.embed.weight[self.end].expand_as(named), named], 1)
