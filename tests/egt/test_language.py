"""The fine-tuned language model against the network that it wraps."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from tiny_models import language_model
from torch.nn import functional as F

from fairteach.egt.language import PAD, LanguageModel, Pretrained
from fairteach.training.device import CPU

transformers = pytest.importorskip("transformers")
TOKENS = 13
SIZES = {
    "vocab_size": TOKENS,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "eos_token_id": 0,
    "bos_token_id": 0,
    "pad_token_id": None,
    "initializer_range": 0.5,
}
ARCHITECTURES = {
    "granite": {"logits_scaling": 8.0, "embedding_multiplier": 3.0},
    "cohere": {"logit_scale": 0.3},
    "gemma2": {"final_logit_softcapping": 1.0, "head_dim": 8},
    "phi": {},
    "gptj": {"rotary_dim": 4},
}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return Pretrained.load(language_model(tmp_path_factory.mktemp("tiny")), "", 5, CPU).tokenizer


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_losses_and_samples_follow_the_networks_own_logits(name, tokenizer):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **SIZES, **ARCHITECTURES[name])
    own = transformers.AutoModelForCausalLM.from_config(config).eval()
    if own.lm_head.bias is not None:
        own.lm_head.bias.normal_(0, 2)
    kept = torch.tensor([0, 3, 4, 6, 9, 12])
    model = LanguageModel(
        Pretrained(tokenizer, deepcopy(own), 5, CPU), kept.numpy(), ["red"]
    ).eval()
    prompt = [0, tokenizer.convert_tokens_to_ids("red")]

    def log_chances(text):
        """Of each kept token, at each place in the text."""
        logits = own(torch.tensor([prompt + text[:-1]])).logits[0, 1:]
        return logits[:, kept].log_softmax(1)

    texts = [[3, 9, 12, 4, 6], [0], [6, 6, 0], [12, 0]]
    padded = torch.tensor([text + [PAD] * (5 - len(text)) for text in texts])
    expected = [
        F.nll_loss(log_chances(text), torch.searchsorted(kept, torch.tensor(text)), reduction="sum")
        for text in texts
    ]
    losses = model.losses(padded, torch.zeros(4, dtype=torch.long))
    torch.testing.assert_close(losses, torch.stack(expected), atol=1e-3, rtol=0)

    model.chunk = 3000
    drawn = model.draw(np.zeros(3000, int), [0])
    after_the_end = np.cumsum(drawn == 0, axis=1) - (drawn == 0) > 0
    assert ((drawn == PAD) == after_the_end).all()
    first = log_chances([0])[0].exp()
    likeliest = int(kept[1:][first[1:].argmax()])
    pairs = first[kept == likeliest] * log_chances([likeliest, 0])[1].exp()
    shares = [(drawn[:, :2] == [likeliest, int(token)]).all(1).mean() for token in kept]
    np.testing.assert_allclose(shares, pairs, atol=0.03)
