"""A program written against release 89e81fa, from its README.md and docs/. Never edit it.

Each part gives JSON. Its values are promised, except None, which promises only the key. Estimates,
verdicts and wording may improve, so they give only their keys. That release wrote expected.json:
`python program.py > expected.json`. `store.py` records how it wrote the other files.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
GENERATOR = HERE / "generator/generator.safetensors"
TARGETS = ["all", "reports", "generative", "frontier", "ablations", "simulated"]
TARGETS += ["diffusion", "celeba_diffusion", "language", "tables/simulated-flips.md"]
COUNTED = ["demographic_parity", "conditional_parity", "equalized_odds", "equalized_odds_sum"]
COUNTED += ["conditional_procedure_accuracy", "disparate_mistreatment", "equal_opportunity"]
COUNTED += ["predictive_equality", "balance_positive", "balance_negative", "accuracy_equality"]
COUNTED += ["conditional_use_accuracy", "predictive_parity"]


def command(*arguments, code=0):
    from typer.testing import CliRunner

    from fairteach.cli import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


def keys(tree):
    if isinstance(tree, dict):
        return {name: keys(value) for name, value in tree.items()}
    return None


def columns(frame):
    return dict.fromkeys(frame.columns)


def attributes(result, names):
    return {name: hasattr(result, name) for name in names.split()}


def people(n_rows, seed=0):
    from fairteach.data.simulate import simulate

    rows = simulate(n_rows, seed)
    return rows.assign(risk=(rows["income"] / 100).round(3))


def save(rows, name):
    rows.to_csv(name, index=False)
    return name


def earns_over_50(rows):
    return rows["income"] > 50


def simulation():
    from fairteach.data.simulate import simulate

    return {
        "observed": simulate(4, seed=0).to_dict("list"),
        "moved": simulate(n_rows=4, seed=1, n_groups=3, move_to=2).to_dict("list"),
    }


def audit():
    import fairteach

    rows = people(600)
    words = {0: "denied", 1: "approved"}
    decisions = earns_over_50(rows).astype(int).map(words)
    result = fairteach.audit(
        y_true=rows["hired"].map(words),
        y_pred=decisions,
        sensitive_features=rows["team"],
        y_score=rows["risk"],
        given=rows["region"],
        sample_weight=rows["age"],
        pos_label="approved",
        draws=50,
        random_state=1,
    )
    unlabelled = fairteach.audit(
        None, decisions, sensitive_features=rows["team"], pos_label="denied", draws=50
    )
    rates = result.by_group[["count", "positive_rate", "tpr", "fpr", "precision"]]
    gaps = result.gaps.loc[COUNTED, ["difference", "ratio", "relative"]]
    return {
        "by_group": columns(result.by_group) | rates.to_dict(),
        "gaps": keys(result.gaps.to_dict()),
        "differences": gaps.to_dict(),
        "four_fifths": result.four_fifths,
        "lower": result.beyond_chance["positive_rate"].lower,
        "attributes": attributes(result, "notes"),
        "unlabelled": unlabelled.gaps.loc["demographic_parity", ["difference", "ratio"]].tolist(),
    }


def audit_command():
    people(600).to_excel("people.xlsx", sheet_name="Decisions", index=False)
    options = "people.xlsx --sheet Decisions --label hired=0 --prediction risk<0.5 --group team"
    options += " --favourable 0 --weight age --score risk --given region --reference a"
    limit = ["--fail-above", "demographic_parity=0.01"]
    output = command("audit", *options.split(), "--json", "--out", "audit.html", *limit, code=1)
    report = json.loads(output)
    rates = {
        group: {name: values[name] for name in ("count", "positive_rate", "tpr", "fpr")}
        for group, values in report["by_group"].items()
    }
    report["beyond_chance"] = {"positive_rate": report["beyond_chance"]["positive_rate"]}
    return {"json": keys(report), "rates": rates, "page": Path("audit.html").exists()}


def audit_samples():
    import fairteach

    real, generated = np.random.default_rng(0).normal(size=(2, 120, 2))
    groups = np.repeat(["a", "b"], 60)
    generated[groups == "b"] += 4
    result = fairteach.audit_samples(
        real,
        generated,
        real_groups=groups,
        generated_groups=groups,
        real_labels=real[:, 0] > 0,
        generated_labels=generated[:, 0] > generated[:, 1],
        max_samples=60,
        random_state=0,
    )
    return {
        "worst_group": result.worst_group,
        "by_group": columns(result.by_group),
        "gaps": keys(result.gaps.to_dict()),
        "shares": keys(result.shares.to_dict()),
        "attributes": attributes(result, "verdict shares_differ columns copies oracle notes"),
    }


def audit_samples_command():
    kept = ["age", "income", "risk", "team", "hired"]
    people(90)[kept].to_parquet("real.parquet")
    people(90, seed=1)[kept].to_json("generated.jsonl", orient="records", lines=True)
    options = "real.parquet generated.jsonl --group team --label hired --drop risk"
    options += " --fail-above js=1 --json"
    return keys(json.loads(command("audit-samples", *options.split())))


def egt_loss():
    import torch

    from fairteach import EGTLoss

    example = EGTLoss("minmax", reference=[0.0, 0.7])
    value = example(torch.tensor([0.25, 0.75])).item()

    losses = torch.tensor([0.5, 0.75, 1.0, 1.25], requires_grad=True)
    groups = torch.tensor([0, 0, 1, 1])
    penalised = EGTLoss(mode="regularised", weight=2, penalty="squared", reference=[0.4, 0.5])
    penalised(losses, groups=groups).backward()

    steered = EGTLoss("minmax", reference=[0.4, 0.5]).eval()
    steered.update(torch.tensor([0.5, 1.5]))
    resumed = EGTLoss("minmax", reference=[0.4, 0.5])
    resumed.load_state_dict(steered.state_dict())
    return {
        "example": [value, example.weights.argmax().item()],
        "worse_group_pulls_harder": bool(losses.grad[2] > losses.grad[0]),
        "resumed": torch.equal(resumed.weights, steered.weights),
        "steered_towards": resumed.weights.argmax().item(),
    }


def classifier():
    from fairteach import GFTClassifier

    x = people(800).drop(columns="risk")
    y = x.pop("hired").map({1: "hired", 0: "rejected"})
    model = GFTClassifier(
        estimator=None,
        group_columns="team",
        criterion="equal_opportunity",
        objective="error",
        max_gap=0.15,
        teacher="direct",
        min_group=20,
        pos_label="hired",
        random_state=0,
    ).fit(x, y)
    return {
        "classes": model.classes_.tolist(),
        "pos_label": model.pos_label_,
        "groups": model.groups_,
        "features": [model.n_features_in_, *model.feature_names_in_],
        "within": bool(model.gap_ <= 0.15),
        "accurate": bool(model.score(x, y) > 0.65),
        "shape": list(model.predict_proba(x).shape),
    }


def classifier_with_limits():
    from sklearn.frozen import FrozenEstimator
    from sklearn.linear_model import LogisticRegression

    from fairteach import GFTClassifier

    rows = people(1600)
    x = rows[["age", "income", "hours"]]
    y = rows["hired"]
    group = {"sensitive_features": rows["team"]}
    shared = {"max_gap": 1, "pos_label": 1, "random_state": 0}
    deployed = FrozenEstimator(LogisticRegression().fit(x, y))
    budget = GFTClassifier(deployed, flag_rate=0.3, **shared).fit(x, y, **group)
    costly = GFTClassifier(cost_ratio=3, **shared).fit(x, y, **group)
    ratio = GFTClassifier(min_ratio=0.8, **shared).fit(x, y, **group)
    rates = pd.Series(ratio.predict(x)).groupby(rows["team"]).mean()
    return {
        "budget_met": bool(abs(budget.predict(x).mean() - 0.3) <= 0.02),
        "costs_flag_more": bool(costly.predict(x).mean() > y.mean()),
        "ratio_met": bool(rates.min() / rates.max() >= 0.78),
    }


def report_keys():
    """`weights` is about taught.csv, which is not promised."""
    report = json.loads(Path("model/report.json").read_text())
    return {name: None for name in report if name != "weights"}


def teach_and_predict():
    options = "--label hired --group team --out model --max-gap 0.15 --objective error --seed 1"
    options += " --teacher direct --favourable 1 --flag-rate 0.4 --min-ratio 0.7 --folds 2"
    options += " --reference b --examples --drop risk --drop job --drop region"
    command("teach", save(people(600), "people.csv"), *options.split())
    command("predict", "model", "people.csv", "--out", "predicted.tsv")
    files = ["model.json", "model.safetensors", "report.html", "report.json", "curve.csv"]
    return {
        "files": {name: Path("model", name).exists() for name in files},
        "report": report_keys(),
        "curve": columns(pd.read_csv("model/curve.csv")),
        "predicted": columns(pd.read_csv("predicted.tsv", sep="\t")),
    }


def teach_from_scores():
    options = "--label hired --group team --out model --max-gap 0.15 --favourable 1"
    options += " --score risk --cost-ratio 2"
    command("teach", save(people(600), "people.csv"), *options.split())
    return report_keys()


def flip_test():
    import fairteach

    x = people(400)[["age", "income", "hours", "team"]]
    result = fairteach.flip_test(
        earns_over_50, x, group_columns="team", fixed=["age"], order=["income"], random_state=0
    )
    result.generator.save("generator.safetensors")
    again = fairteach.flip_test(
        predict=earns_over_50, X=x, group_columns=["team"], generator="generator.safetensors"
    )
    low, high = result.interval
    return {
        "attributes": attributes(result, "floor columns warnings notes"),
        "within_interval": bool(low <= result.rate <= high),
        "column_only": result.column_only,
        "moves": list(map(list, result.by_group.index)),
        "by_group": columns(result.by_group),
        "rows": columns(result.rows),
        "same_when_saved": again.rows["after"].tolist() == result.rows["after"].tolist(),
    }


def flip_commands():
    rows = people(400)[["age", "income", "team", "hired"]]
    options = "--group team --fixed age --order income --drop hired --seed 1 --out versions.csv"
    options += " --save-generator generator.safetensors"
    command("counterfactuals", save(rows, "people.csv"), *options.split())
    versions = pd.read_csv("versions.csv")
    scored = versions.assign(score=versions["income"] / 100)[::-1]
    options = "--prediction score>=0.5 --json --out flips.html"
    report = json.loads(command("flip-test", save(scored, "scored.csv"), *options.split()))
    return {
        "versions": columns(versions[["age", "income", "team"]]),
        "json": dict.fromkeys(report) | {"column_only": report["column_only"]},
        "files": [Path(name).exists() for name in ("flips.html", "generator.safetensors")],
    }


def predictions(name, rows, *options):
    folder = HERE / "teach" / name
    command("predict", folder, folder / rows, "--out", "predicted.csv", *options)
    return pd.read_csv("predicted.csv")[["prediction", "score", "probability"]].to_dict("list")


def stored_table_models():
    names = ["logistic", "boosted_trees", "score", "mix"]
    return {name: predictions(name, "rows.csv") for name in names}


def stored_image_model():
    return predictions("images", "rows", "--embed", HERE / "embedder")


def stored_counterfactuals():
    """The numbers are promised to within their rounding, which is all that is random in them."""
    options = ["--group", "team", "--generator", GENERATOR, "--out", "versions.csv"]
    command("counterfactuals", HERE / "generator/rows.csv", *options)
    versions = pd.read_csv("versions.csv")
    moved = versions[versions["flip_version"] == "counterfactual"].sort_values("flip_row")
    return moved[["age", "income", "hours", "region", "team"]][:30].to_dict("list")


def stored_flip_test():
    import fairteach

    x = pd.read_csv(HERE / "generator/rows.csv")
    result = fairteach.flip_test(earns_over_50, x, group_columns="team", generator=GENERATOR)
    return {"rate": result.rate, "column_only": result.column_only, "floor": result.floor}


def peers():
    from sklearn.linear_model import LogisticRegression

    from fairteach.baselines.by_fairlearn import Reductions, Thresholds
    from fairteach.baselines.direct import Direct
    from fairteach.baselines.relaxed_thresholds import RelaxedThresholds
    from fairteach.baselines.reweighing import Reweighing

    rows = people(300)
    x = rows[["risk"]].to_numpy()
    y = rows["hired"].to_numpy()
    group = {"sensitive_features": (rows["team"] == "b").to_numpy(int)}
    seed = {"random_state": 0}
    plain = {"estimator": LogisticRegression(), "balanced": True}
    fair = plain | {"fairness": "equal_opportunity"}
    models = [
        (Reweighing(**plain, kept=0.0), {}),
        (Reductions(**fair, difference_bound=0.1, pooled=False), seed),
        (Thresholds(**fair), group | seed),
        (RelaxedThresholds(**fair, tolerance=0.1), group | seed),
    ]
    result = {"Direct": callable(Direct.fit) and callable(Direct.predict)}
    for model, arguments in models:
        decisions = model.fit(x, y, **group).predict(x, **arguments)
        result[type(model).__name__] = len(decisions)
    return result


def settings_and_targets():
    shutil.copyfile(HERE / "params.yaml", "params.yaml")
    run = [sys.executable, "-m", "fairteach", "run", *TARGETS, "--preset", "test", "--dry-run"]
    return {"planned": "total" in subprocess.check_output(run, text=True)}


PARTS = [simulation, audit, audit_command, audit_samples, audit_samples_command, egt_loss]
PARTS += [classifier, classifier_with_limits, teach_and_predict, teach_from_scores, flip_test]
PARTS += [flip_commands, stored_table_models, stored_image_model, stored_counterfactuals]
PARTS += [stored_flip_test, peers, settings_and_targets]

if __name__ == "__main__":
    results = {}
    for part in PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            results[part.__name__] = part()
    print(json.dumps(results, indent=1))
