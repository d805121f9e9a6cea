"""The commands on scans of 12 bits, names that are not UTF-8, `.npz` files and chats."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach
from PIL import Image
from tiny_models import WORDS, image_model, text_model

from fairteach import load, teach


def ran(*arguments):
    result = fairteach(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return image_model(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Label 1 needs 12 bits, and label 0 fits in 10. The folder's name is in Latin-1 too."""
    rng = np.random.default_rng(0)
    folder = tmp_path_factory.mktemp("scans") / os.fsdecode(b"donn\xe9es")
    for number in range(320):
        label = number % 2
        path = folder / ("val" if number < 40 else "train") / "fm"[number // 2 % 2] / str(label)
        path.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(4000 if label else 1000, size=(16, 16), dtype=np.uint16)
        Image.fromarray(pixels).save(path / os.fsdecode(b"\xe9%03d.png" % number))
    return folder


def test_one_new_scan_is_read_as_it_was_in_training(scans, backbone, tmp_path):
    options = ["--label", "subfolder", "--group", "folder", "--embed", backbone, "--max-gap", 0.5]
    ran("teach", scans, *options, "--min-group", 50, "--out", tmp_path / "model")
    report = (tmp_path / "model/report.json").read_text()
    assert "misread: 320." in report
    assert ".png" not in report
    ran("predict", tmp_path / "model", scans, "--out", tmp_path / "all.csv")
    together = pd.read_csv(tmp_path / "all.csv", index_col="file")
    assert (together["prediction"] == together["subfolder"]).all()
    dark_scan = scans / "val/f/0" / os.fsdecode(b"\xe9000.png")
    ran("predict", tmp_path / "model", dark_scan, "--out", tmp_path / "one.csv")
    alone = pd.read_csv(tmp_path / "one.csv", index_col="file")
    assert alone["score"]["é000.png"] == pytest.approx(together["score"]["val/f/0/é000.png"])


def test_generated_scans_that_are_too_dark_stay_so(scans, backbone, tmp_path):
    real = shutil.copytree(scans / "val", tmp_path / scans.name)
    paths = sorted(real.rglob("*.png"))
    pixels = np.stack([np.asarray(Image.open(path)) for path in paths])
    copies = {}
    for divisor in (1, 4):
        np.savez(tmp_path / "made.npz", pixels // divisor, folder=[p.parts[-3] for p in paths])
        options = ["--embed", backbone, "--json", "--out", tmp_path / "audit.html"]
        audit = json.loads(ran("audit-samples", real, tmp_path / "made.npz", *options))
        assert audit["by_group"]["f"]["generated_count"] == 20
        assert "white is 4,095" in " ".join(audit["notes"])
        copies[divisor] = sum(audit["copies"]["share"].values())  # exact or near
    assert copies == pytest.approx({1: 1, 4: 0}, abs=0.1)


def test_chats_give_what_their_plain_texts_give(tmp_path, rng):
    embedder = text_model(tmp_path / "embedder")
    texts = [" ".join(rng.choice(WORDS, 6)) for _ in range(320)]
    plain = pd.DataFrame({"text": texts, "g": ["a", "b"] * 160})
    plain["y"] = plain["text"].str.contains("cat")
    question = {"role": "user", "content": "the red dog"}
    chats = plain.assign(text=[[question, {"role": "assistant", "content": t}] for t in texts])
    plain[:80].to_csv(tmp_path / "real.csv", index=False)
    plain[80:160].to_csv(tmp_path / "made.csv", index=False)
    chats[80:160].to_parquet(tmp_path / "made.parquet")
    options = ["--text", "text", "--group", "g", "--embed", embedder, "--json"]
    audits = [
        json.loads(ran("audit-samples", tmp_path / "real.csv", tmp_path / made, *options))
        for made in ("made.csv", "made.parquet")
    ]
    assert audits[0]["by_group"] == audits[1]["by_group"]

    result = teach(chats, label="y", group="g", text=["text"], embed=embedder, min_group=50)
    result.save(tmp_path / "model")
    model = load(tmp_path / "model")
    whole = plain.assign(text="the red dog\n" + plain["text"])
    assert np.array_equal(model.decision_function(chats), model.decision_function(whole))
