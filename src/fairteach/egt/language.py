"""Any causal language model of transformers: as it comes, and fine-tuned with a token a group."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.egt.experiment import Conditional
from fairteach.embeddings.weights import SAFELY
from fairteach.errors import InputError, require
from fairteach.training.device import Compute

PAD = -1
GROUP_RATE = 30  # times the others' rate. At theirs, the model ignores the group's token.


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
            network = AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, **SAFELY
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
        head = self.network.get_output_embeddings()
        room = getattr(self.network.config, "max_position_embeddings", 2048) - self.max_tokens
        lines = self.embed("".join(f"{text}\n" for text in examples))
        prompt = torch.cat([embed(end), lines])[-room:]
        line_break = self._tokens(["\n"])[0][-1]
        chosen = torch.zeros(count, dtype=torch.long, device=self.compute.device)
        ends = [self.tokenizer.eos_token_id, line_break]
        ids = self.write(prompt[None], chosen, embed, head, ends)
        return [text.partition("\n")[0] for text in self.decode(ids.cpu().numpy())]

    def write(
        self,
        prompts: Tensor,
        chosen: Tensor,
        embed: Callable[[Tensor], Tensor],
        head: Callable[[Tensor], Tensor],
        ends: list[int],
    ) -> Tensor:
        """Draw texts from the model's own distribution, as tokens by [text, position].

        Parameters
        ----------
        prompts : tensor of shape (n_prompts, n_tokens, n_features)
            The embedded prompts. Each is read once, however many texts follow it.
        chosen : tensor of shape (n_texts,)
            The prompt of each text.
        embed, head : callable
            From tokens to input embeddings, and from hidden states to the next token's logits.
        ends : list of int
            The tokens that end a text. What follows is `PAD`.
        """
        device = prompts.device
        body = self.network.base_model
        uniform = torch.rand(len(chosen), self.max_tokens, 1, device=device)
        ids = torch.full((len(chosen), self.max_tokens), PAD, device=device)
        end_tokens = torch.tensor(ends, device=device)
        unfinished = torch.arange(len(chosen), device=device)
        with self.compute.autocast():
            state = body(inputs_embeds=prompts, use_cache=True)
            hidden = state.last_hidden_state[chosen, -1]
            cache = state.cache
            cache.reorder_cache(chosen)
            for position in range(self.max_tokens):
                cumulative = head(hidden).float().softmax(1).cumsum(1)
                draws = uniform[unfinished, position] * cumulative[:, -1:]
                tokens = torch.searchsorted(cumulative, draws)
                ids[unfinished, position] = tokens[:, 0]

                going_on = (tokens != end_tokens).all(1).nonzero()[:, 0]
                if len(going_on) == 0:
                    break
                if len(going_on) < len(unfinished):
                    cache.reorder_cache(going_on)
                unfinished = unfinished[going_on]
                state = body(inputs_embeds=embed(tokens[going_on]), cache=cache, use_cache=True)
                hidden = state.last_hidden_state[:, -1]
        return ids

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


class LanguageModel(Conditional):
    """A pretrained model that is fine-tuned with one more token for each group.

    A text follows the end-of-text token and its group's token, which starts as the group's name.
    The vocabulary is cut to the tokens of the corpus: a small model spends most of its time there.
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
        self.head = nn.Parameter(network.get_output_embeddings().weight[kept])
        network.set_input_embeddings(self.embed)
        self.body = network.base_model

    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        """Return each text's negative log-likelihood: a sum over its tokens, as in a KL."""
        longest = int((x != PAD).sum(1).max())
        x = x[:, :longest]
        present = x != PAD
        tokens = torch.searchsorted(self.vocabulary, x.long().contiguous())
        inputs = torch.cat([self._prompts()[groups], self.embed(tokens[:, :-1])], 1)
        with self.pretrained.compute.autocast():
            hidden = self.body(inputs_embeds=inputs, use_cache=False).last_hidden_state[:, 1:]
            logits = F.linear(hidden[present], self.head)
        by_token = F.cross_entropy(logits.float(), tokens[present], reduction="none")
        return torch.zeros(x.shape, device=x.device).index_put((present,), by_token).sum(1)

    def sample(self, groups: Tensor) -> Tensor:
        """Draw one text for each of `groups`, in the pretrained model's tokens."""
        ids = self.pretrained.write(
            self._prompts(), groups, self.embed, lambda x: F.linear(x, self.head), [self.end]
        )
        return self.vocabulary[ids].masked_fill(ids == PAD, PAD)

    def _prompts(self) -> Tensor:
        """Return the two embedded tokens before a text, by [group, token, feature]."""
        group_tokens = self.names + GROUP_RATE * self.shift
        end_tokens = self.embed.weight[self.end].expand_as(group_tokens)
        return torch.stack([end_tokens, group_tokens], 1)
