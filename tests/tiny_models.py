"""Models with random weights, saved as the hub has them, so that no test needs the hub."""

import json

import numpy as np
import pytest
from PIL import Image

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
WORDS = ["a", "the", "red", "blue", "cat", "dog", "sits", "runs", "fast", "here"]


def image_model(folder, seed=0):
    """One of timm's, for 32 pixels."""
    timm = pytest.importorskip("timm")
    import torch
    from safetensors.torch import save_file

    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    save_file(network.state_dict(), folder / "model.safetensors")
    how = {"input_size": [3, 32, 32], "crop_pct": 1.0, "mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": "test_resnet", "pretrained_cfg": how | {"classifier": "fc"}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def text_model(folder, pooling="mean_tokens"):
    """One of sentence-transformers', for `WORDS` and 12 tokens."""
    pytest.importorskip("transformers")
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(tokens), intermediate_size=16, **SIZES)).save_pretrained(
        folder
    )
    BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    files = {
        "modules.json": [
            {"type": f"sentence_transformers.models.{kind}", "path": path}
            for kind, path in paths.items()
        ],
        "1_Pooling/config.json": {f"pooling_mode_{pooling}": True},
        "sentence_bert_config.json": {"max_seq_length": 12},
    }
    (folder / "1_Pooling").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def language_model(folder):
    """A GPT-NeoX for `WORDS`."""
    pytest.importorskip("transformers")
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM, PreTrainedTokenizerFast

    tokens = ["<end>", "<unknown>", "\n", *WORDS]
    words = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "<unknown>"))
    words.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained(folder)
    torch.manual_seed(0)
    config = GPTNeoXConfig(vocab_size=len(tokens), intermediate_size=16, **SIZES)
    GPTNeoXForCausalLM(config).save_pretrained(folder)
    return folder


def write_images(folder, names, seed=0, tint=(0, 0, 0)):
    """Noise around a random colour, so that no two are alike."""
    rng = np.random.default_rng(seed)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.normal(rng.normal(128, 12, 3) + tint, 30, (32, 32, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
    return folder
