import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

pytest.importorskip("torch")
pytest.importorskip("timm")
pytest.importorskip("transformers")

import timm
import torch
import transformers
from pretend_gpu import pretend_gpu
from tiny_models import SIZES, WORDS, image_model, text_model, write_images

from fairteach.data.images import ImageSet
from fairteach.embeddings.embedder import Embedder
from fairteach.embeddings.models import ImageModel
from fairteach.errors import InputError

pytestmark = pytest.mark.slow  # transformers and timm take seconds to import
NAMES = [f"{number:02}.png" for number in range(20)]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTEACH_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return Embedder.open(str(image_model(tmp_path_factory.mktemp("resnet"))))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return Embedder.open(str(text_model(tmp_path_factory.mktemp("bert"))))


@pytest.fixture
def photos(tmp_path):
    return write_images(tmp_path / "photos", NAMES)


@pytest.fixture
def embedded(monkeypatch):
    """The sizes of the batches that reach a model, without the two that try it out."""
    sizes, call = [], ImageModel.__call__
    monkeypatch.setattr(ImageModel, "_try_out", lambda self: None)

    def counted(self, images):
        sizes.append(len(vectors := call(self, images)))
        return vectors

    monkeypatch.setattr(ImageModel, "__call__", counted)
    return sizes


def pixels(folder):
    arrays = np.stack([Image.open(folder / name) for name in NAMES])
    return torch.tensor(arrays).permute(0, 3, 1, 2) / 255


def test_a_timm_model_has_its_own_preprocessing(resnet, photos):
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False).eval()
    expected = network((pixels(photos) - 0.5) / 0.25).detach()
    np.testing.assert_allclose(resnet.images(ImageSet.of(photos)), expected, atol=1e-4)
    deeper = Embedder.open(f"{resnet.name}+layer2").images(ImageSet.of(photos))
    np.testing.assert_allclose(deeper[:, : expected.shape[1]], expected, atol=1e-4)
    larger = Embedder.open(f"{resnet.name}@48px")
    assert (larger.name, larger.checksum) == (f"{resnet.name}@48px", resnet.checksum)
    assert not np.allclose(larger.images(ImageSet.of(photos)), expected, atol=1e-4)


def test_a_list_of_files_is_embedded_as_its_folder_is(resnet, photos):
    vectors = resnet.image_files([photos / "03.png", str(photos / "01.png"), photos / "03.png"])
    np.testing.assert_allclose(vectors, resnet.images(ImageSet.of(photos))[[3, 1, 3]], atol=1e-4)


def test_a_classifier_of_transformers_gives_its_class_token(photos, tmp_path):
    config = transformers.ViTConfig(image_size=32, patch_size=8, intermediate_size=8, **SIZES)
    model = transformers.ViTForImageClassification(config).eval()  # it has no pooler
    model.save_pretrained(folder := tmp_path / "vit")
    how = {"image_processor_type": "ViTImageProcessor", "size": 32, "image_std": [0.2] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(how))
    expected = model.vit((pixels(photos) - 0.5) / 0.2).last_hidden_state[:, 0].detach()
    images = ImageSet.of(photos)
    np.testing.assert_allclose(Embedder.open(str(folder)).images(images), expected, atol=1e-4)
    assert Embedder.open(f"{folder}@16px").images(images).shape == expected.shape
    tokens = model.vit((pixels(photos) - 0.5) / 0.2, output_hidden_states=True).hidden_states[1]
    both = torch.cat([expected, tokens.mean(1).detach()], 1)
    np.testing.assert_allclose(Embedder.open(f"{folder}+layer1").images(images), both, atol=1e-4)
    with pytest.raises(InputError, match="its layers are 1 to 1"):
        Embedder.open(f"{folder}@16px+layer2").images(images)


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token", "max_tokens", "lasttoken"])
def test_a_text_is_pooled_as_the_model_says_whatever_its_batch(tmp_path, pooling):
    folder, texts = text_model(tmp_path / "bert", pooling), ["the red cat sits here", "a dog"]
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text, found in zip(texts, Embedder.open(str(folder)).texts(texts), strict=True):
        x = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach().numpy()
        pooled = {"me": x.mean(0), "cl": x[0], "ma": x.max(0), "la": x[-1]}[pooling[:2]]
        np.testing.assert_allclose(found, pooled / np.linalg.norm(pooled), atol=1e-5)


def test_a_long_text_is_the_mean_of_its_windows_whatever_its_batch(tmp_path, rng):
    folder = text_model(tmp_path / "bert")
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps(modules[:2]))  # which does not normalise
    prompt = {"prompts": {"query": "the cat "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompt))
    embedder = Embedder.open(str(folder))
    windows = [" ".join(words) for words in rng.choice(WORDS, (40, 8))]  # 12 tokens with the rest
    parts = embedder.texts(windows)
    whole, _, start = embedder.texts([" ".join(windows), "a dog", " ".join(windows[:3])])
    np.testing.assert_allclose(whole, parts.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(start, parts[:3].mean(axis=0), atol=1e-5)


def test_the_last_word_of_a_long_text_counts(bert):
    cat, dog = bert.texts(["red " * 200 + "cat", "red " * 200 + "dog"])
    assert np.linalg.norm(cat - dog) > 1e-3


def test_empty_and_unreadable_texts_are_named_from_the_cache_too(bert):
    for _ in range(2):
        bert.texts(["a cat", " ", "a สุนัขวิ่งเล่น", "dog \ud800", "the cat 🐈🐈"], notes := [])
        assert len(notes) == 2
        assert notes[0].endswith("1 of 5 (row 2).")
        assert notes[1].endswith("cannot read: 1 of 5 (row 3).")


def test_a_script_that_the_model_lacks_is_refused_or_read_by_ngrams(bert):
    texts = ["ውሻው", "ይሮጣል", "ฃฅฆฌ", "สุนัข", "狗在跑步", "猫在睡觉", "ᏣᎳᎩ", "ཁྱི", "собака", "абакос"]
    with pytest.raises(InputError, match=r"cannot read: 10 of 100 .*\+ngrams"):
        bert.texts(texts + ["a cat"] * 90)
    embedder = Embedder.open(f"{bert.name}+ngrams")
    vectors = embedder.texts(texts, notes := [])
    assert not notes
    assert pdist(vectors).min() > 0.5
    np.testing.assert_array_equal(vectors[:1, :16], bert.texts(texts[:1]))
    np.testing.assert_array_equal(vectors[3:4], embedder.texts(texts[3:4]))


def test_the_ngrams_of_a_stored_model_keep_their_places(bert):
    embedder = Embedder.open(f"{bert.name}+ngrams")
    composed, decomposed, empty = embedder.texts(["\u00e9狗", "e\u0301狗", ""])[:, 16:]
    np.testing.assert_array_equal(composed, decomposed)
    assert not empty.any()
    assert np.flatnonzero(composed).tolist() == [135, 153, 168]


def test_the_cache_goes_by_content_and_by_weights(resnet, photos, tmp_path, embedded):
    first = resnet.images(ImageSet.of(photos))
    (photos / "00.png").rename(photos / "renamed.png")
    write_images(photos, ["01.png"], seed=1)
    second = resnet.images(ImageSet.of(photos))
    assert embedded == [16, 4, 1]
    np.testing.assert_array_equal(second[[-1, 1]], first[[0, 2]])
    assert not np.allclose(second[0], first[1])
    Embedder.open(str(shutil.copytree(resnet.folder, tmp_path / "moved"))).images(
        ImageSet.of(photos)
    )
    assert sum(embedded) == 21
    Embedder.open(str(image_model(tmp_path / "moved", seed=1))).images(ImageSet.of(photos))
    assert sum(embedded) == 41


def test_bad_files_are_named_and_the_work_before_them_is_kept(resnet, photos, embedded):
    whole = (photos / "19.png").read_bytes()
    (photos / "19.png").write_bytes(whole[:200])
    for name in ("x.jpg", "y.JPG"):
        (photos / name).write_text(name)
    with pytest.raises(InputError, match=r"(?s)x\.jpg .* no image.*y\.JPG"):
        resnet.images(ImageSet.of(photos))
    assert not embedded
    for name in ("x.jpg", "y.JPG"):
        (photos / name).unlink()
    with pytest.raises(InputError, match=r"19\.png .* damaged"):
        resnet.images(ImageSet.of(photos))
    (photos / "19.png").write_bytes(whole)
    assert len(resnet.images(ImageSet.of(photos))) == 20
    assert embedded == [16, 4]


def test_a_damaged_embedding_is_made_again_once(resnet, photos, tmp_path, embedded):
    first = resnet.images(ImageSet.of(photos))
    (path,) = (tmp_path / "cache").rglob("*.sqlite")
    path.write_bytes(path.read_bytes().replace(first[3].tobytes(), first[4].tobytes()))
    for _ in range(2):
        np.testing.assert_allclose(resnet.images(ImageSet.of(photos)), first, atol=1e-5)
    assert embedded == [16, 4, 1]


def test_unsafe_and_unsuitable_models_are_refused(resnet, bert, photos, tmp_path):
    with pytest.raises(InputError, match="may be a model of text"):
        bert.images(ImageSet.of(photos))
    with pytest.raises(InputError, match="only texts have"):
        Embedder.open(f"{resnet.name}+ngrams").images(ImageSet.of(photos))
    with pytest.raises(InputError, match="may be a model of images"):
        resnet.texts(["a cat"])
    folder = shutil.copytree(bert.folder, tmp_path / "own")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    (folder / "own.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="code of its own"):
        Embedder.open(str(folder)).texts(["a cat"])
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="never read"):
        Embedder.open(str(folder))


def test_without_the_hub_or_the_extra_the_message_says_what_to_do(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"(?s)no route.*into a folder"):
        Embedder.open("owner/model")
    monkeypatch.setattr("fairteach.errors.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install .*\[pretrained\]"):
        Embedder.open("owner/model")


def test_a_gpu_is_used_and_gives_the_same(resnet, bert, photos, tmp_path, monkeypatch):
    images, texts = ImageSet.of(photos), ["a cat", "the dog runs"]
    on_cpu = resnet.images(images), bert.texts(texts)
    monkeypatch.setenv("FAIRTEACH_CACHE", str(tmp_path / "another"))
    with pretend_gpu() as counts:
        on_gpu = resnet.images(images), bert.texts(texts)
    assert counts["convolution"]
    assert counts["embedding"]
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-4, rtol=1e-4)
