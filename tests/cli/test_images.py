"""`teach`, `predict` and `audit-samples` on folders of images and on texts, with tiny models."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach
from tiny_models import WORDS, image_model, text_model, write_images


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return image_model(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="module")
def taught(tmp_path_factory, backbone):
    """Label 1 is redder, and the group `b` bluer and more often 1."""
    folder = tmp_path_factory.mktemp("taught")
    counts = {("a", 0): 130, ("a", 1): 70, ("b", 0): 70, ("b", 1): 130}
    rows = []
    for seed, ((group, label), count) in enumerate(counts.items()):
        names = [f"{group}/{label}-{n}.png" for n in range(count)]
        write_images(folder / "images", names, seed, (30 * label, 0, 50 * (group == "b")))
        rows += [{"file": name, "red": label} for name in names]
    pd.DataFrame(rows).to_csv(folder / "images/metadata.csv", index=False)
    options = ["--label", "red", "--group", "folder", "--embed", backbone, "--max-gap", 0.2]
    options += ["--rows", folder / "rows", "--folds", 1]
    ran = fairteach("teach", folder / "images", *options, "--out", folder / "model")
    assert ran.exit_code == 0, ran.output
    return folder


def test_predict_on_a_new_folder_gives_the_held_out_scores(taught, tmp_path):
    held_out = pd.read_csv(taught / "rows/heldout.csv")
    assert (held_out["prediction"] == held_out["label"]).mean() > 0.65
    (tmp_path / "new").mkdir()
    for number, name in enumerate(held_out["file"]):
        shutil.copyfile(taught / "images" / name, tmp_path / f"new/{number:03}.png")
    for source, count in [("new", len(held_out)), ("new/000.png", 1)]:
        ran = fairteach("predict", taught / "model", tmp_path / source, "--out", tmp_path / "p.csv")
        assert ran.exit_code == 0, ran.output
        predicted = pd.read_csv(tmp_path / "p.csv")
        assert list(predicted) == ["file", "prediction", "score", "probability"]
        np.testing.assert_allclose(predicted["score"], held_out["score"][:count], atol=1e-6)


def test_a_backbone_may_move_and_may_not_change(taught, backbone, tmp_path):
    command = ["predict", taught / "model", taught / "images", "--out", tmp_path / "p.csv"]
    assert fairteach(*command, "--embed", shutil.copytree(backbone, tmp_path / "a")).exit_code == 0
    before = (tmp_path / "p.csv").read_bytes()
    ran = fairteach(*command, "--embed", image_model(tmp_path / "b", seed=1))
    assert (ran.exit_code, "have changed" in ran.output) == (2, True)
    assert (tmp_path / "p.csv").read_bytes() == before


def test_what_predict_refuses(taught, tmp_path):
    images = shutil.copytree(taught / "images", tmp_path / "images")
    labels = (images / "metadata.csv").read_bytes()
    assert fairteach(
        "predict", taught / "model", images, "--out", images / "metadata.csv"
    ).exit_code
    assert (images / "metadata.csv").read_bytes() == labels
    (images / "a/broken.png").write_text("no image")
    for source, cause in [(images, "a/broken.png"), (images / "metadata.csv", "takes an image")]:
        ran = fairteach("predict", taught / "model", source, "--out", tmp_path / "p.csv")
        assert (ran.exit_code, cause in ran.output) == (2, True)
    assert not (tmp_path / "p.csv").exists()


def audited(*arguments):
    ran = fairteach("audit-samples", *arguments, "--json")
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def test_a_fault_is_pinned_on_its_group_with_no_group_on_the_generated_side(backbone, tmp_path):
    def write(folder, start, count, tint):
        write_images(tmp_path / folder, [f"{start + n}.png" for n in range(count)], start, tint)

    write("real/red", 0, 150, (90, 0, 0))
    write("real/blue", 200, 150, (0, 0, 90))
    write("made", 400, 200, (90, 0, 0))
    write("made", 600, 100, (0, -60, 90))
    shutil.make_archive(tmp_path / "made", "zip", tmp_path / "made")
    sides = [tmp_path / "real", tmp_path / "made.zip", "--embed", backbone]
    found = audited(*sides, "--out", tmp_path / "audit.html")
    assert (found["verdict"], found["worst_group"]) == ("unequal", "blue")
    assert found["by_group"]["blue"]["generated_share"] == pytest.approx(1 / 3, abs=0.03)
    assert (tmp_path / "audit.html").read_text().count("<img") == 1
    assert fairteach("audit-samples", *sides, "--fail-above", "js=0.05").exit_code == 1


def test_texts_in_json_lines_with_an_empty_and_a_long_one(tmp_path, rng):
    def texts(words):
        return [" ".join(rng.choice(words, 6)) for _ in range(100)]

    groups = ["a"] * 100 + ["b"] * 100
    real, made = texts(WORDS) + texts(WORDS), texts(WORDS) + texts(WORDS[:3])
    made[:2] = "", "dog " * 1000
    for name, text in {"real": real, "made": made}.items():
        frame = pd.DataFrame({"text": text, "group": groups})
        frame.to_json(tmp_path / f"{name}.jsonl", orient="records", lines=True)
    options = ["--text", "text", "--group", "group", "--embed", text_model(tmp_path / "model")]
    found = audited(tmp_path / "real.jsonl", tmp_path / "made.jsonl", *options)
    assert found["worst_group"] == "b"
    notes = " ".join(found["notes"])
    assert "as they are: 1 of 200 (row 1)" in notes


def test_arrays_that_copy_the_real_ones_and_one_that_is_pickled(tmp_path, rng):
    real = rng.normal(size=(200, 8))
    files = {"real": real, "made": real + rng.normal(0, 0.01, real.shape), "g": np.arange(200) % 2}
    for name, array in (files | {"objects": np.array([{}])}).items():
        np.save(tmp_path / f"{name}.npy", array)
    found = audited(tmp_path / "real.npy", tmp_path / "made.npy", "--group", tmp_path / "g.npy")
    assert found["copies"]["beyond_chance"]
    assert all(pair["generated"] == pair["real"] for pair in found["copies"]["pairs"])
    ran = fairteach("audit-samples", tmp_path / "real.npy", tmp_path / "objects.npy")
    assert (ran.exit_code, "objects.npy" in ran.output) == (2, True)
