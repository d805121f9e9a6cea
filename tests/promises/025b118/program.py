"""A program written against release 025b118, with every public name and flag. Never edit it.

Each function gives JSON. Its values are promised, except None, which promises only the key.
That release wrote expected.json: `python program.py FINISHED_RUN > expected.json`.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
READING = ["--sep", ";", "--no-header", "--na", "gone", "--decimal", ",", "--encoding", "cp1250"]
CODES = ["--categorical", "c5"]
TARGETS = ["all", "reports", "generative", "frontier", "ablations", "simulated"]
TARGETS += ["simulated_ablations", "drawn", "drawn_edits", "drawn_ablations"]
TARGETS += ["tables/simulated.csv"]


def command(*arguments, code=0):
    from typer.testing import CliRunner

    from fairteach.cli import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


def module(*arguments):
    return subprocess.check_output([sys.executable, "-m", *arguments], text=True)


def keys(tree):
    return {name: keys(value) for name, value in tree.items()} if isinstance(tree, dict) else None


def columns(frame):
    return dict.fromkeys(frame.columns)


def people(n_rows=1200, seed=0):
    from fairteach.data.simulate import simulate

    rows = simulate(n_rows=n_rows, seed=seed, n_groups=2, move_to=None)
    return rows.assign(risk=(rows["income"] / 100).round(3), office=np.arange(n_rows) // 2)


def save(rows, name):
    rows.to_csv(name, sep=";", header=False, index=False, decimal=",", encoding="cp1250")
    return name


def simulation():
    return people(5).to_dict("list")


def audit():
    import fairteach

    rows = people()
    found = fairteach.audit(
        y_true=rows["hired"],
        y_pred=rows["risk"] >= 0.5,
        sensitive_features=rows["team"],
        y_score=rows["risk"],
        given=rows["region"],
        draws=100,
        random_state=1,
    )
    return {
        "by_group": found.by_group.to_dict(),
        "gaps": columns(found.gaps) | found.gaps[["difference", "ratio", "relative"]].to_dict(),
        "four_fifths": found.four_fifths,
        "notes": keys(found.notes),
    }


def audit_command():
    options = [save(people(), "people.csv"), "--label", "c7", "--prediction", "c8>=0.5"]
    options += ["--group", "c6", "--score", "c8", "--given", "c5", *READING, *CODES]
    found = json.loads(command("audit", *options, "--json", "--out", "audit.html"))
    command("audit", *options, "--fail-above", "equalized_odds=0.9")
    command("audit", *options, "--fail-above", "statistical_parity=0.01", code=1)
    command("audit", *options, "--group", "absent", code=2)
    return keys(found) | {"by_group": found["by_group"], "page": Path("audit.html").exists()}


def audit_samples():
    import fairteach

    real, generated = people(100), people(100, seed=1)
    found = fairteach.audit_samples(
        real=real[["age"]],
        generated=generated[["age"]],
        real_groups=real["team"],
        generated_groups=generated["team"],
        max_samples=30,
        random_state=0,
    )
    options = [save(real, "real.csv"), save(generated, "generated.csv"), "--group", "c6"]
    options += ["--drop", "c9", "--json", "--out", "samples.html", *READING, *CODES]
    return {
        "by_group": columns(found.by_group),
        "gaps": keys(found.gaps.to_dict()),
        "shares": found.shares["value"].to_dict(),
        "notes": keys(found.notes),
        "command": keys(json.loads(command("audit-samples", *options))),
    }


def egt_loss():
    import torch

    from fairteach import EGTLoss

    divergences = torch.tensor([0.125, 0.25, 0.5])
    squared = EGTLoss(mode="regularised", weight=8, penalty="squared")
    return {
        "default": EGTLoss()(divergences).item(),
        "minmax": EGTLoss("minmax")(torch.stack([divergences, divergences])).item(),
        "squared": squared(divergences=divergences, overall=torch.tensor(1.0)).item(),
    }


def classifier():
    from sklearn.linear_model import LogisticRegression

    from fairteach import GFTClassifier

    x = people().drop(columns="office")
    y = x.pop("hired").map({0: "no", 1: "yes"})
    seeing = GFTClassifier(
        estimator=LogisticRegression(),
        group_columns=["team"],
        criterion="equal_opportunity",
        objective="balanced_error",
        max_gap=0.2,
        min_group=20,
        random_state=0,
    ).fit(x, y)
    blind = GFTClassifier(max_gap=0.5, random_state=0)
    blind.fit(X=x.drop(columns="team"), y=y, sensitive_features=x["team"])
    return {
        "classes": seeing.classes_.tolist(),
        "groups": [seeing.groups_, blind.groups_],
        "within": bool(seeing.gap_ <= 0.2),
        "accurate": bool((seeing.predict(x) == y).mean() > 0.65),
        "shape": list(blind.predict_proba(x.drop(columns="team")).shape),
    }


def teach_and_predict():
    options = ["--label", "c7", "--group", "c6", "--out", "model", "--max-gap", "0.2"]
    options += ["--objective", "balanced_error", "--criterion", "equal_opportunity"]
    options += ["--student", "boosted_trees", "--hide-group", "--min-group", "20", "--drop", "c1"]
    options += ["--split-by", "c9", "--baseline", "c8>=0.5", "--seed", "3"]
    command("teach", save(people(), "people.csv"), *options, *READING, *CODES)
    command("predict", "model", "people.csv", "--out", "predicted.parquet", *READING)
    return {
        "files": dict.fromkeys(sorted(path.name for path in Path("model").iterdir())),
        "report": keys(json.loads(Path("model/report.json").read_text())),
        "heldout": columns(pd.read_csv("model/heldout.csv")),
        "taught": columns(pd.read_csv("model/taught.csv")),
        "predicted": columns(pd.read_parquet("predicted.parquet")),
    }


def stored_models():
    rows = pd.DataFrame(json.loads((HERE / "teach/scores.json").read_text())["rows"])
    rows.to_csv("new.csv", index=False)
    scores = {}
    for student in ("logistic", "boosted_trees"):
        command("predict", HERE / "teach" / student, "new.csv", "--out", "predicted.csv")
        scores[student] = pd.read_csv("predicted.csv")[["prediction", "score"]].to_dict("list")
    return scores


def peers():
    from sklearn.linear_model import LogisticRegression

    from fairteach.baselines.by_fairlearn import Reductions, Thresholds
    from fairteach.baselines.relaxed_thresholds import RelaxedThresholds
    from fairteach.baselines.reweighing import Reweighing

    rows = people(300)
    x, y = rows[["risk"]].to_numpy(), rows["hired"].to_numpy()
    group = {"sensitive_features": (rows["team"] == "b").to_numpy(int)}
    given = {"estimator": LogisticRegression(), "balanced": False}
    fair, seed = given | {"fairness": "equalized_odds"}, {"random_state": 0}
    models = [
        (Reweighing(**given, kept=0.5), {}, {}),
        (Reductions(**fair, difference_bound=0.1), {}, seed),
        (Thresholds(**fair), group, seed),
        (RelaxedThresholds(**fair, tolerance=0.1), group, seed),
    ]
    return [
        [
            len(model.fit(x, y, **group).predict(x, **needs, **draws)),
            model.predict_proba(x, **needs).shape[1],
        ]
        for model, needs, draws in models
    ]


def settings_and_targets():
    command("init", "fresh")
    Path("params.yaml").write_bytes((HERE / "params.yaml").read_bytes())
    options = ["--preset", "test", "--dry-run", "--config", "seeds=[3,4]", "gft={episodes: 100}"]
    return {
        "init": Path("fresh/params.yaml").exists(),
        "planned": "total" in module("fairteach", "run", *TARGETS, *options),
        "cost": "hours" in module("fairteach.cost", "test"),
    }


def results(folder):
    """`folder` has a finished run of the test preset."""
    from fairteach.report.lecture_page import Lecture
    from fairteach.report.page import Results

    files = ["reports/index.html", "tables/simulated.md", "tables/simulated.tex", "metrics.json"]
    files += ["figures/simulated-tradeoff.pdf", "provenance/simulated.json", "logs", "benchmarks"]
    tables = [f"tables/simulated{kind}.csv" for kind in ("", "-seeds", "-rates", "-claims")]
    show = Results(folder, "simulated", False)
    pieces = [show.heading("results", True), show.figure("tradeoff", "A figure")]
    pieces += [show.headline(), show.table(), show.claims(), show.frontier(), show.rates()]
    pieces += [show.provenance(), show.examples(), show.quality(), show.mixes(), show.gallery()]
    pieces += [Lecture(folder, "").heading(True), Lecture(folder, "").case_study()]
    methods = [show.dynamics, Lecture.figure, Lecture.fits, Lecture.theory]
    summary = pd.read_csv(folder / "tables/simulated.csv", index_col="method")
    return {
        "files": {name: (folder / name).exists() for name in files},
        **{name: columns(pd.read_csv(folder / name)) for name in tables},
        "quality": columns(pd.read_csv(folder / "counterfactuals/simulated.csv")),
        "predictions": list(pd.read_parquet(folder / "predictions/simulated.parquet")),
        "splits": list(pd.read_parquet(folder / "splits/simulated.parquet")),
        "methods": dict.fromkeys(summary.index) | {"real": dict(summary.loc["real"][:2])},
        "pages": all(piece.data for piece in pieces) and all(map(callable, methods)),
    }


PARTS = [simulation, audit, audit_command, audit_samples, egt_loss, classifier, teach_and_predict]
PARTS += [stored_models, peers, settings_and_targets]

if __name__ == "__main__":
    found = {"results": results(Path(sys.argv[1]).resolve())}
    for part in PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            found[part.__name__] = part()
    print(json.dumps(found, indent=1))
