"""With models that are made here, so that no test needs the hub."""

import json

import pytest
import torch
from safetensors.torch import save_file

from fairteach.embeddings import weights
from fairteach.errors import InputError
from fairteach.gft.generator import backbones as vision


def test_a_folder_is_copied_and_what_it_lacks_is_named(tmp_path):
    (source := tmp_path / "my model").mkdir()
    (source / "model.safetensors").write_bytes(b"weights")
    weights.fetch(str(source), {"model.safetensors": tmp_path / "model.safetensors"})
    assert (tmp_path / "model.safetensors").read_bytes() == b"weights"
    with pytest.raises(InputError, match=r"has no config\.json"):
        weights.fetch(str(source), {"config.json": tmp_path / "config.json"})


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr("fairteach.errors.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install .*\[pretrained\]"):
        weights.fetch("owner/model", {"model.safetensors": tmp_path / "model.safetensors"})


def test_without_the_hub_the_message_points_to_a_folder(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def refuse(*arguments):
        raise ConnectionError("no route")

    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"(?s)no route.*into a folder"):
        weights.fetch("owner/model", {"model.safetensors": tmp_path / "model.safetensors"})
    assert not list(tmp_path.iterdir())


def test_untrained_backbones_are_always_the_same_and_draw_nothing():
    x = torch.rand(2, 3, 32, 32)
    state = torch.get_rng_state()
    first = vision.embedder(None, 32)(x), vision.resnet_stages(None)(x)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(5)
    torch.testing.assert_close((vision.embedder(None, 32)(x), vision.resnet_stages(None)(x)), first)


@pytest.mark.slow
def test_the_stages_are_those_of_torchvision(tmp_path):
    from torchvision.models import resnet18
    from torchvision.transforms.functional import normalize

    net = resnet18()
    x = torch.rand(4, 3, 32, 32)
    seen = []
    net(x)  # gives the batch normalisations something to fold
    save_file(net.state_dict(), path := tmp_path / "model.safetensors")
    for layer in (net.layer1, net.layer2, net.layer3):
        layer.register_forward_hook(lambda module, inputs, output: seen.append(output))
    net.eval()(normalize(x, *vision.IMAGENET))
    torch.testing.assert_close(vision.resnet_stages(path)(2 * x - 1), seen, atol=1e-3, rtol=1e-3)

    save_file({"other": x}, path)
    with pytest.raises(InputError, match="not an ImageNet ResNet-18"):
        vision.resnet_stages(path)


@pytest.mark.slow
def test_a_transformer_is_read_from_safetensors_only(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 56}
    model = transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).eval()
    model.save_pretrained(tmp_path)
    scale = {"image_mean": [0.2] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scale))
    x = torch.rand(2, 3, 28, 28)
    features = vision.embedder(tmp_path, 28)(2 * x - 1)
    torch.testing.assert_close(features[:, :8], model((x - 0.2) / 0.5).pooler_output)

    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="no image model"):
        vision.embedder(tmp_path, 28)
