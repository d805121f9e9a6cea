"""How release 89e81fa wrote the models, the generator and the rows beside this file.

It is a record, and no test runs it: files that a later release wrote would promise nothing.
"""

import os
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

HERE = Path(__file__).resolve().parent
PROGRAM = runpy.run_path(str(HERE / "program.py"))
command = PROGRAM["command"]
people = PROGRAM["people"]
EMBEDDER = "fairteach-promises/random-weights"


def as_exported(rows):
    """Add dates, currency, percentages, booleans and gaps, as a spreadsheet would spell them."""
    rng = np.random.default_rng(len(rows))
    days = rng.integers(3000, size=len(rows)) - 400 * rows["hired"]
    started = pd.Timestamp("2012-01-01") + pd.to_timedelta(days, unit="D")
    exported = rows.drop(columns="risk").assign(
        income=(rows["income"] * 1000).map("${:,.2f}".format),
        hours=(rows["hours"] * 2).map("{:.1f}%".format),
        started=started.dt.strftime("%d/%m/%Y"),
        remote=rng.choice(["true", "false"], len(rows)),
    )
    for offset, name in enumerate(["hours", "job", "started"]):
        exported.loc[offset + 1 :: 13, name] = ""
    exported.loc[5::17, "income"] = "N/A"
    return exported


def keep_model(name):
    """Copy the model that was just taught, without its report and its rows."""
    folder = HERE / "teach" / name
    folder.mkdir(parents=True, exist_ok=True)
    for file in ("model.json", "model.safetensors"):
        shutil.copyfile(Path(name, file), folder / file)
    return folder


def store_table_model(name, rows, new_rows, options):
    rows.to_csv("rows.csv", index=False)
    command("teach", "rows.csv", "--group", "team", "--out", name, *options.split())
    new_rows.drop(columns="hired").to_csv(keep_model(name) / "rows.csv", index=False)


def store_table_models():
    rows = people(1200)
    new_rows = people(30, seed=1)
    exported = as_exported(new_rows)
    exported.loc[0, "region"] = "west"  # no training row has it
    store_table_model("logistic", as_exported(rows), exported, "--label hired --max-gap 0.1")
    options = "--label hired=0 --favourable 0 --criterion equal_opportunity --max-gap 0.1"
    options += " --student boosted_trees --drop risk"
    store_table_model("boosted_trees", rows, new_rows, options)
    store_table_model("score", rows, new_rows, "--label hired --score risk --max-gap 0.1")
    options = "--label hired --teacher mix --max-gap 0.15 --drop risk"
    store_table_model("mix", rows, new_rows, options)


def store_embedder():
    """Save a tiny network with random weights, and put it in an offline cache of the hub.

    A model records a folder by its absolute path. Found in the cache, it is recorded by its name.
    """
    cache = Path("hub").resolve()
    os.environ.update(HF_HUB_CACHE=str(cache), HF_HUB_OFFLINE="1")
    import torch
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    config = Dinov2Config(image_size=32, patch_size=8, initializer_range=0.2, **sizes)
    Dinov2Model(config).save_pretrained(HERE / "embedder")
    processor = BitImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    processor.save_pretrained(HERE / "embedder")

    repository = cache / f"models--{EMBEDDER.replace('/', '--')}"
    commit = "0" * 40
    shutil.copytree(HERE / "embedder", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)


def write_images(folder, rows, seed):
    """Write noise that is redder for the label 1, and bluer for the team b."""
    rng = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    names = [f"{number:03}.png" for number in range(len(rows))]
    for name, hired, team in zip(names, rows["hired"], rows["team"], strict=True):
        colour = rng.normal(110, 15, 3)
        colour[0] += 40 * hired
        colour[2] += 40 * (team == "b")
        pixels = rng.normal(colour, 10, (16, 16, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
    return pd.DataFrame({"file_name": names, "red": rows["hired"], "tint": rows["team"]})


def store_image_model():
    store_embedder()
    write_images(Path("noise"), people(400), seed=0).to_csv("noise/metadata.csv", index=False)
    options = f"--label red --group tint --max-gap 0.15 --embed {EMBEDDER}@16px+layer1"
    command("teach", "noise", "--out", "images", *options.split())
    write_images(keep_model("images") / "rows", people(8, seed=1), seed=1)


def store_generator():
    """The numbers come first in the order, so that no category's random draw moves them."""
    folder = HERE / "generator"
    folder.mkdir(exist_ok=True)
    people(2000).to_csv("rows.csv", index=False)
    options = "--group team --fixed age --order income --order hours --drop hired --drop risk"
    saving = ["--save-generator", folder / "generator.safetensors"]
    command("counterfactuals", "rows.csv", "--out", "versions.csv", *options.split(), *saving)
    people(200, seed=1).drop(columns=["hired", "risk"]).to_csv(folder / "rows.csv", index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["FAIRTEACH_CACHE"] = str(Path("cache").resolve())
        store_image_model()
        store_generator()
        store_table_models()
