"""`select-samples` on each kind of file: what it writes, what it says, and what it refuses."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach
from tiny_models import WORDS, image_model, text_model, write_images

from fairteach import select_samples
from fairteach.data.images import ImageSet


def selected(*arguments):
    ran = fairteach("select-samples", *arguments, "--json")
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def write_tables(folder, rng, sizes):
    for (name, shift), n in zip({"real": 0, "made": 2}.items(), sizes, strict=True):
        groups = np.resize(["a", "<b>"], n)
        is_faulty = (groups == "<b>") & (rng.random(n) < 0.6)
        rows = {
            "id": [f"{name}-{number:04}" for number in range(n)],
            "pay": [f"{pay:.6f}0" for pay in rng.normal(size=n) + 3 * shift * is_faulty],
            "age": [f"{age:.6f}" for age in rng.normal(size=n)],
            "g": groups,
        }
        pd.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False, sep=";")
    return [folder / "real.csv", folder / "made.csv", "--group", "g", "--decimal", "."]


def test_a_table_keeps_its_lines_and_needs_no_torch(tmp_path, rng):
    arguments = write_tables(tmp_path, rng, (400, 800))
    arguments += ["-n", "200", "--out", tmp_path / "kept.csv", "--report", tmp_path / "page.html"]
    command = [sys.executable, "-X", "importtime", "-m", "fairteach", "select-samples", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " sklearn" in done.stderr
    assert " torch" not in done.stderr
    assert done.stdout.startswith("The worst group's divergence fell from 0.")
    assert len(done.stdout.split()) < 100

    lines = (tmp_path / "kept.csv").read_text().splitlines()
    assert len(set(lines)) == 201
    assert set(lines) < set((tmp_path / "made.csv").read_text().splitlines())
    assert (pd.read_csv(tmp_path / "kept.csv", sep=";")["pay"] > 3).mean() < 0.03
    page = (tmp_path / "page.html").read_text()
    assert "<td>&lt;b&gt;</td>" in page.split("<details")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "made.csv"], "which is an input"),
        (["--out", "kept.jsonl"], "must end in .csv"),
        (["--report", "kept.csv"], "--report must end in .html"),
        (["-n", "50"], "5 more of `a` (it needs 25, and has 20)"),
        (["--group", "gg"], "gg"),
    ],
)
def test_a_refusal_leaves_no_file(options, message, tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = write_tables(tmp_path, rng, (40, 40))
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    ran = fairteach("select-samples", *arguments, "-n", 10, "--out", "kept.csv", *options)
    assert (ran.exit_code, message in ran.stderr) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_chats_keep_their_lines_and_python_chooses_the_same(tmp_path, rng):
    groups = ["a", "b"] * 50
    texts = {}
    for name in ("real", "made"):
        texts[name] = [" ".join(rng.choice(WORDS, 8)) for _ in groups]
        lines = ['{"chat": "", "g": null}', ""]
        for text, group in zip(texts[name], groups, strict=True):
            lines.append(json.dumps({"chat": [{"role": "assistant", "content": text}], "g": group}))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    model = text_model(tmp_path / "model")
    arguments = [tmp_path / "real.jsonl", tmp_path / "made.jsonl", "--text", "chat", "--group", "g"]
    result = selected(*arguments, "--embed", model, "-n", 20, "--out", tmp_path / "kept.jsonl")
    kept = [lines[2 + position] for position in result["positions"]]
    assert (tmp_path / "kept.jsonl").read_text().splitlines() == kept
    in_python = select_samples(
        texts["real"],
        texts["made"],
        real_groups=groups,
        generated_groups=groups,
        n=20,
        embed=model,
        random_state=0,
    )
    assert list(in_python.positions) == result["positions"]


def test_images_with_no_group_are_copied_with_their_table(tmp_path):
    def write(folder, start, count, tint):
        write_images(tmp_path / folder, [f"{start + n}.png" for n in range(count)], start, tint)

    write("real/red", 0, 90, (90, 0, 0))
    write("real/blue", 200, 90, (0, 0, 90))
    write("made/batch", 400, 60, (90, 0, 0))
    write("made/batch", 600, 20, (0, 0, 90))
    names = [f"batch/{path.name}" for path in (tmp_path / "made/batch").iterdir()]
    pd.DataFrame({"file": names, "seed": names}).to_csv(tmp_path / "made/metadata.csv", index=False)
    archive = shutil.make_archive(tmp_path / "made", "zip", tmp_path / "made")
    arguments = [tmp_path / "real", archive, "--embed", image_model(tmp_path / "model"), "-n", 20]
    assert selected(*arguments, "--out", tmp_path / "kept")["by_group"]["blue"]["kept"] == 10

    kept = ImageSet.of(tmp_path / "kept")
    assert sum(name.startswith("batch/6") for name in kept.names) == 10
    assert list(kept.table.cells["seed"]) == list(kept.names)
    for position, name in enumerate(kept.names):
        assert kept.read(position) == (tmp_path / "made" / name).read_bytes()
    for out, message in {"kept": "new or empty folder", "real/kept": "is an input"}.items():
        assert message in fairteach("select-samples", *arguments, "--out", tmp_path / out).stderr


def test_an_array_keeps_its_type_and_its_groups(tmp_path, rng):
    real, made = rng.normal(size=(2, 40, 5)).astype("float16")
    groups = np.repeat([1, 2], [30, 10])
    np.savez(tmp_path / "real.npz", x=real, g=groups)
    np.savez(tmp_path / "made.npz", x=made, g=groups[::-1])
    arguments = [tmp_path / "real.npz", tmp_path / "made.npz", "--group", "g", "-n", 12]
    result = selected(*arguments, "--shares", "equal", "--out", tmp_path / "kept.npz")
    kept = np.load(tmp_path / "kept.npz")
    np.testing.assert_array_equal(kept["samples"], made[result["positions"]], strict=True)
    assert list(kept["g"]) == [2] * 6 + [1] * 6
    ran = fairteach("select-samples", *arguments, "--out", tmp_path / "kept.npy")
    assert ran.stdout.startswith("There are too few samples to judge the selection.")
    assert np.load(tmp_path / "kept.npy").shape == (12, 5)
