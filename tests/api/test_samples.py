"""The generator audit on files, and its report."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach
from PIL import Image

from fairteach import audit_samples
from fairteach.api.samples import audit_sample_files
from fairteach.data.settings import Dialect

N = 70


def people(seed):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N), "D")
    return pd.DataFrame(
        {
            "pay": [f"${pay:,.2f}" for pay in rng.normal(45_000, 5000, N)],
            "start": days.strftime("%d/%m/%Y"),
            "home": rng.choice(["own", "rent"], N),
            "team": ["a", "b"] * (N // 2),
        }
    )


@pytest.fixture
def paths(tmp_path):
    people(0).to_csv(tmp_path / "real.csv", index=False)
    people(1).to_csv(tmp_path / "generated.csv", index=False)
    return [tmp_path / "real.csv", tmp_path / "generated.csv"]


def test_routine_notes_are_in_the_documents_and_not_in_the_terminals_text(paths):
    result = audit_sample_files(*paths, Dialect(), groups=["team"], fail_above=["frechet=0"])
    note = "In real.csv: Read as utf-8 text, with commas between cells."
    assert note not in result.reader_notes
    assert note in result.report.to_text(verbose=True)
    assert note in json.loads(result.report.to_json())["notes"]
    assert note in result.report.to_html()
    assert note not in result.report.to_text()
    assert f"Verdict: {result.audit.verdict}." in result.report.to_text()
    assert [line.split()[0] for line in result.broken_limits] == ["frechet"]


def test_the_answer_is_short_however_many_groups_there_are(tmp_path, rng):
    groups = np.repeat(["a", "b", *"cdefghijklmnop"], [60, 60, *[4] * 14])
    for name, shift in {"real": 0, "made": 3}.items():
        rows = pd.DataFrame({"x": rng.normal(size=len(groups)) + shift * (groups == "b")})
        rows.assign(g=groups).to_csv(tmp_path / f"{name}.csv", index=False)
    page = tmp_path / "audit.html"
    ran = fairteach(
        "audit-samples", *sorted(tmp_path.glob("*"))[::-1], "--group", "g", "--out", page
    )
    assert ran.output.startswith("Verdict: poor for some. The generated samples of `b` differ")
    assert len(ran.output.split()) < 150
    assert page.read_text().split("<details")[0].count("<table") == 1


@pytest.mark.parametrize("kind", ["images", "texts"])
def test_images_and_texts_name_the_missing_extra(kind, paths, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    arguments = [*paths, "--group", "team", "--text", "home"]
    if kind == "images":
        arguments = [tmp_path / "images"] * 2
        for group in ("a", "b"):
            (tmp_path / "images" / group).mkdir(parents=True)
            Image.new("RGB", (8, 8)).save(tmp_path / "images" / group / "1.png")
    ran = fairteach("audit-samples", *arguments)
    assert ran.exit_code == 2
    assert "pretrained" in ran.stderr


def test_a_frame_is_read_as_the_command_reads_its_file(paths):
    of_files = audit_sample_files(*paths, Dialect(), groups=["team"]).audit
    real, generated = map(pd.read_csv, paths)
    of_frames = audit_samples(
        real.drop(columns="team"),
        generated.drop(columns="team"),
        real_groups=real["team"],
        generated_groups=generated["team"],
    )
    pd.testing.assert_frame_equal(of_frames.by_group, of_files.by_group, check_index_type=False)
    assert of_frames.notes == of_files.notes
