import re
import runpy

import pandas as pd
import pytest
from ruamel.yaml import YAML

from fairteach.errors import InputError
from fairteach.pipeline.config.loading import DEFAULTS, PRESETS, load, read_yaml, template
from fairteach.pipeline.project import ROOT

MINE = "{source: {file: a.csv}, layout: {label: y, group: g, features: [x]}}"


@pytest.fixture
def load_text(tmp_path):
    def _load(text, encoding="utf-8", **overrides):
        path = tmp_path / "params.yaml"
        path.write_bytes(text.encode(encoding))
        return load(path, overrides)

    return _load


@pytest.mark.parametrize("preset", read_yaml(PRESETS))
def test_the_file_that_init_writes_leaves_sizes_to_the_preset(load_text, preset):
    assert load_text(template(), preset=preset) == load(overrides={"preset": preset})


def test_the_checkout_has_that_file_and_it_fits_on_a_screen():
    assert (ROOT / "params.yaml").read_text(encoding="utf-8") == template()
    assert len(template().partition("\nmethods:")[0].splitlines()) <= 24


def keys_of(text):
    return set(pd.json_normalize(YAML(typ="safe").load(text)))


def test_it_has_the_keys_that_the_docs_set_through_dvc():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    examples = {key for page in pages for key in re.findall(r" -S ([\w.]+)=", page.read_text())}
    assert "gft.fairness_weight" in examples
    assert examples <= keys_of(template())


def test_the_settings_page_is_current_and_has_every_key():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert page == runpy.run_path(str(ROOT / "scripts" / "generate.py"))["settings_page"]()
    listed = re.findall(r"(?m)^\| `([\w.]+)`", page)
    pattern = "|".join(re.escape(key).replace("NAME", r"\w+") for key in listed)
    assert [key for key in keys_of(DEFAULTS) if not re.fullmatch(rf"({pattern})(\..+)?", key)] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/promises/*/params.yaml")), ids=str)
def test_the_file_of_each_release_stays_valid(path):
    assert load(path).built == ["adult", "compas"]


def test_the_paper_preset_is_the_appendix():
    params = load(overrides={"preset": "paper"})
    generator, gft = params.generator, params.gft
    assert (generator.epochs, params.adversary.epochs, params.finetune.epochs) == (60, 20, 60)
    assert (generator.steps_per_epoch, generator.batch_size) == ("all", 64)
    assert generator.learning_rate == params.finetune.learning_rate == 1e-4
    assert (gft.episodes, gft.student.epochs, gft.student.batch_size) == (500, 20, 64)
    images = params.images
    assert (images.generator.epochs, images.adversary.epochs, images.finetune.epochs) == (
        60,
        20,
        60,
    )
    assert (images.route, images.gft.episodes) == ("full", 500)
    assert (images.student.network, images.student.epochs) == ("vgg16", 20)
    assert params.built == ["adult", "compas", "celeba"]


def test_the_users_seeds_hold_for_images_too(load_text):
    assert load_text("").seeds_of("celeba") == [0, 1, 2, 3, 4]
    assert load_text("seeds: [7]\nimages: {seeds: null}").seeds_of("celeba") == [7]
    assert load_text("seeds: [7]\nimages: {seeds: [8]}").seeds_of("celeba") == [8]


def test_celeba_takes_a_folder_and_other_attributes(load_text):
    celeba = load_text("datasets: {celeba: {source: {folder: faces}}}").datasets["celeba"]
    assert (celeba.source.folder, celeba.images.group) == ("faces", "Male")
    assert celeba.paper["gft"] == (19.1, 0.098)
    assert load_text("datasets: {celeba: {images: {label: Bald}}}").datasets["celeba"].paper == {}


def test_a_given_value_beats_the_preset_even_if_it_is_the_default(load_text):
    assert load_text("gft: {episodes: null}", preset="quick").gft.episodes == 60
    assert load_text("gft: {episodes: 500}", preset="quick").gft.episodes == 500


def test_overrides_beat_the_file_and_may_be_text(load_text):
    params = load_text("gft: {episodes: 5}", gft={"episodes": "7"}, seeds=["3"])
    assert (params.gft.episodes, params.seeds) == (7, [3])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(load_text, encoding):
    assert load_text("gft:\r\n  learning_rate: 1e-2 # λ\r\n", encoding).gft.learning_rate == 0.01


def test_the_users_data_sets_replace_ours_or_adjust_them(load_text):
    params = load_text(f"datasets: {{mine: {MINE}, adult: {{max_gap: 0.01}}}}")
    assert set(params.built) == {"mine", "adult"}
    assert params.datasets["adult"].max_gap == 0.01
    assert params.datasets["adult"].layout.group == "sex"
    assert load_text(f"datasets: {{adult: {MINE}}}").datasets["adult"].layout.header is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gft: {episdes: 5}", "gft.episdes: unknown key. Did you mean `episodes`?"),
        ("gft: {episdes: null}", "gft.episdes: unknown key"),
        ("colour: red", "colour: unknown key"),
        ("generator: {weights: {wgn: 1}}", "generator.weights.wgn: unknown key"),
        (
            "gft: {episodes: many}",
            'gft.episodes: Input should be a valid integer, but it is "many"',
        ),
        ("gft: {episodes: true}", "gft.episodes: Input should be a valid integer"),
        ("gft: {episodes: 0}", "gft.episodes: Input should be greater than 0"),
        ("gft: {learning_rate: .inf}", "gft.learning_rate: Input should be a finite number"),
        ("gft: 3", "gft: Input should be an object"),
        ("split: {test: 25}", "split.test: Input should be less than 1"),
        ("generator: {steps_per_epoch: 0}", "steps_per_epoch must be at least 1"),
        ("criterion: parity", "criterion: Input should be 'equalized_odds'"),
        ("seeds: [1, 1]", "same value twice"),
        ("preset: fast", "no preset `fast`. Choose from: confirm, default, gpu, paper"),
        ("skip: [adlt]", "`skip` names adlt"),
        ("datasets: {mine: {source: {file: a.csv}}}", "datasets.mine: give `layout` for a table"),
        ("datasets: {mine: {images: {label: y, group: g}}}", "mine.source: this key is missing"),
        ("images: {side: 50}", "images.side: Input should be a multiple of 32"),
        (f"datasets: {{my data: {MINE}}}", "datasets.my data: String should match"),
        ("seeds: [0\ngft: 1", "line 2"),
        ("seeds: [0]\nseeds: [1]", "duplicate key"),
        ("- a list", "`key: value` lines"),
    ],
)
def test_a_fault_gets_a_short_message(load_text, text, message):
    with pytest.raises(InputError) as error:
        load_text(text)
    assert message in str(error.value)
    assert len(str(error.value).splitlines()) <= 3
