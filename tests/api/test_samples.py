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


def test_the_readers_notes_are_in_the_documents_and_not_in_the_terminals_text(paths):
    result = audit_sample_files(*paths, Dialect(), groups=["team"], fail_above=["frechet=0"])
    note = result.reader_notes[0]
    assert note.startswith("In real.csv: ")
    assert note in json.loads(result.report.to_json())["notes"]
    assert note in result.report.to_html()
    assert note not in result.report.to_text()
    assert f"Verdict: {result.audit.verdict}." in result.report.to_text()
    assert [line.split()[0] for line in result.broken_limits] == ["frechet"]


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
