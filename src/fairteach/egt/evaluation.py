"""How equally a generative model treats the groups, and the methods compared over the seeds."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from fairteach.metrics.intervals import mean_over_splits
from fairteach.samples.audit import audit_samples
from fairteach.samples.oracle import OracleCounts, assign_groups, confusion_counts
from fairteach.samples.shares import CRITERIA
from fairteach.samples.verdict import MEASURES

TEXTS_PER_GROUP = 2000  # from which the language check learns
RIVALS = ("ordinary", "reweighted")  # the methods that each is compared with


def treatment(
    real: Any, real_groups: pd.Series, generated: Any, asked_for: pd.Series, seed: int
) -> pd.DataFrame:
    """Return, for each group, the audit's measures of the samples that were asked to be in it."""
    audit = audit_samples(
        real,
        generated,
        real_groups=real_groups.to_numpy(),
        generated_groups=asked_for.to_numpy(),
        random_state=seed,
    )
    return audit.by_group[[*MEASURES, "js_low", "js_high", "js_floor"]]


def shares_without_group(
    real: Any, real_groups: pd.Series, training_groups: pd.Series, generated: Any, seed: int
) -> pd.DataFrame:
    """Return each group's `share` of the samples that were asked for no group.

    `generated` has their features, from which an oracle tells their groups, or else is a series of
    the groups that they say they are in. The other columns are `real_share`, of the training data,
    and `oracle_error`.
    """
    table = training_groups.value_counts(normalize=True).to_frame("real_share")
    if isinstance(generated, pd.Series):
        shares = generated.value_counts(normalize=True).reindex(table.index, fill_value=0)
        return table.assign(share=shares, oracle_error=0.0)

    n_groups = len(table)
    true_groups = table.index.get_indexer(pd.Index(real_groups))
    of_real, of_generated = assign_groups(real, true_groups, generated, seed)
    confusion = confusion_counts(true_groups, of_real, n_groups)
    assigned = np.bincount(of_generated, minlength=n_groups)
    counts = OracleCounts(assigned, np.zeros(n_groups, int), confusion)
    oracle_error = 1 - confusion.diagonal() / confusion.sum(1)
    return table.assign(share=counts.shares, oracle_error=oracle_error)


def in_own_group(real: pd.DataFrame, generated: pd.DataFrame) -> pd.Series:
    """Return the share of each group's texts whose letters look like its own: a language check."""
    examples = real.groupby("group").head(TEXTS_PER_GROUP)
    letters = CountVectorizer(analyzer="char_wb", ngram_range=(1, 3))
    classifier = make_pipeline(letters, MultinomialNB(fit_prior=False))
    classifier.fit(examples["text"], examples["group"])
    recognised = classifier.predict(generated["text"]) == generated["group"]
    recognised &= generated["text"] != ""
    return recognised.groupby(generated["group"]).mean()


def summarise(runs: pd.DataFrame, test_share: float) -> pd.DataFrame:
    """Average the runs over the seeds, with a line for each model and method.

    `worst` is the JS of each seed's worst group, and `overall` the groups' mean by their real
    shares. `over_ordinary` and `over_reweighted` are paired differences in `worst`. Those four have
    intervals, for which `test_share` is 0 if all seeds have the same test part.
    """
    by_seed = runs.groupby(["model", "method", "seed"], sort=False).apply(_measures_of_run)
    lines = []
    for (model, method), seeds in by_seed.groupby(["model", "method"], sort=False):
        worst = seeds["worst"].to_numpy()
        with_interval = {"worst": worst, "overall": seeds["overall"].to_numpy()}
        for rival in RIVALS:
            rival_worst = by_seed["worst"].xs(model).xs(rival).to_numpy()
            with_interval[f"over_{rival}"] = worst - rival_worst

        line = {"model": model, "method": method, **seeds.mean()}
        for name, values in with_interval.items():
            mean, low, high = mean_over_splits(values, test_share)
            line |= {name: mean, f"{name}_low": low, f"{name}_high": high}
        lines.append(line)
    return pd.DataFrame(lines)


def _measures_of_run(groups: pd.DataFrame) -> pd.Series:
    real_shares = groups["real_share"].to_numpy()
    shares = groups["share"].to_numpy()
    js = groups["js"].to_numpy()
    return pd.Series(
        {
            "worst": js.max(),
            "overall": real_shares @ js,
            "delta": js.max() - js.min(),
            "ego": CRITERIA["ego"](real_shares, shares),
            "mgo": CRITERIA["mgo"](real_shares, shares),
        }
    )
