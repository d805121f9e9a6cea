"""The methods of training for equal treatment, compared over the seeds.

How equally one generative model treats the groups.
"""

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

READ_TEXTS = 2000  # of each group


def treatment(
    real: Any, real_groups: pd.Series, generated: Any, asked_for: pd.Series, seed: int
) -> pd.DataFrame:
    """By group: the audit's measures of the samples that were asked to be in it."""
    groups = {"real_groups": real_groups.to_numpy(), "generated_groups": asked_for.to_numpy()}
    found = audit_samples(real, generated, **groups, random_state=seed)
    return found.by_group[[*MEASURES, "js_low", "js_high", "js_floor"]]


def shares_without_group(
    real: Any, real_groups: pd.Series, training_groups: pd.Series, generated: Any, seed: int
) -> pd.DataFrame:
    """By group: its `share` of the samples that were asked for none, and of the training data.

    `generated` has their features for the oracle, or else the groups that they say they are in.
    """
    found = training_groups.value_counts(normalize=True).to_frame("real_share")
    if isinstance(generated, pd.Series):
        shares = generated.value_counts(normalize=True).reindex(found.index, fill_value=0)
        return found.assign(share=shares, oracle_error=0.0)
    codes, k = found.index.get_indexer(pd.Index(real_groups)), len(found)
    of_real, said = assign_groups(real, codes, generated, seed)
    confusion = confusion_counts(codes, of_real, k)
    counts = OracleCounts(np.bincount(said, minlength=k), np.zeros(k, int), confusion)
    return found.assign(
        share=counts.shares, oracle_error=1 - confusion.diagonal() / confusion.sum(1)
    )


def in_own_group(real: pd.DataFrame, generated: pd.DataFrame) -> pd.Series:
    """By group, the share of texts that their letters give away as its own: a language check."""
    real = real.groupby("group").head(READ_TEXTS)
    letters = CountVectorizer(analyzer="char_wb", ngram_range=(1, 3))
    reader = make_pipeline(letters, MultinomialNB(fit_prior=False)).fit(real["text"], real["group"])
    right = (reader.predict(generated["text"]) == generated["group"]) & (generated["text"] != "")
    return right.groupby(generated["group"]).mean()


RIVALS = ("ordinary", "reweighted")


def summarise(runs: pd.DataFrame, test_share: float) -> pd.DataFrame:
    """A line for each model and method. `test_share` is 0 if all seeds have the same test part.

    `worst` is the JS of each seed's worst group, and `overall` the groups' mean by their real
    shares. `over_ordinary` and `over_reweighted` are paired differences in `worst`.
    """
    by_seed = runs.groupby(["model", "method", "seed"], sort=False).apply(_of_run)
    lines = []
    for (model, method), own in by_seed.groupby(["model", "method"], sort=False):
        line = {"model": model, "method": method, **own.mean()}
        values = {name: own[name].to_numpy() for name in ("worst", "overall")}
        rivals = by_seed["worst"].xs(model)
        values |= {f"over_{name}": values["worst"] - rivals.xs(name).to_numpy() for name in RIVALS}
        for name, each in values.items():
            ends = name, f"{name}_low", f"{name}_high"
            line |= dict(zip(ends, mean_over_splits(each, test_share), strict=True))
        lines.append(line)
    return pd.DataFrame(lines)


def _of_run(groups: pd.DataFrame) -> pd.Series:
    real, generated, js = (groups[name].to_numpy() for name in ("real_share", "share", "js"))
    shares = {name: CRITERIA[name](real, generated) for name in ("ego", "mgo")}
    return pd.Series(
        {"worst": js.max(), "overall": real @ js, "delta": js.max() - js.min(), **shares}
    )
