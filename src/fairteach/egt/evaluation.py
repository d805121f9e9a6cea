"""How equally a generative model treats the groups, and the methods compared over the seeds."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from fairteach.data.frames import as_frame
from fairteach.metrics.intervals import mean_over_splits
from fairteach.samples.columns import pool_samples
from fairteach.samples.divergences import compare
from fairteach.samples.oracle import OracleCounts, assign_groups, confusion_counts
from fairteach.samples.shares import CRITERIA

TEXTS_PER_GROUP = 2000  # from which the language check learns
RIVALS = ("ordinary", "reweighted")  # the methods that each is compared with
JUDGES = ("", "related_")  # what the names of each judge's columns start with


def treatment(
    real: Any, real_groups: pd.Series, generated: Any, asked: pd.DataFrame, seed: int
) -> pd.DataFrame:
    """Measure each method's samples of each group against its real ones, as `audit_samples` does.

    All methods meet the same real samples, so one floor serves them all.

    Parameters
    ----------
    real, generated : table or array
        The samples' features. The real ones are in a random order.
    real_groups : Series
        The real samples' groups.
    asked : DataFrame
        The `method` and the `group` of each generated sample.
    seed : int
        The seed of the classifiers.

    Returns
    -------
    DataFrame
        By method and group: the divergences, precision, recall, `js_error` and `js_floor`.
    """
    samples = pool_samples(as_frame(real, "real"), as_frame(generated, "generated"))
    x = samples.matrix()
    raw_columns = samples.raw_columns()

    def measure(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
        rows = np.concatenate([first, second])
        raw = None if raw_columns is None else raw_columns.iloc[rows]
        measured = compare(x[first], x[second], seed, raw)
        values = {name: measurement.value for name, measurement in measured.items()}
        return values | {"js_error": measured["js"].standard_error}

    real_rows = real_groups.groupby(real_groups).indices
    generated_rows = asked.groupby(["method", "group"], sort=False).indices
    size = min(map(len, [*real_rows.values(), *generated_rows.values()]))
    half = min(size, min(map(len, real_rows.values())) // 2)
    rng = np.random.default_rng(seed)
    lines = []
    for group, rows in real_rows.items():
        floor = measure(rows[:half], rows[-half:])["js"]
        for method in asked["method"].unique():
            drawn = samples.n_real + rng.permutation(generated_rows[method, group])[:size]
            line = {"method": method, "group": group, **measure(rows[:size], drawn)}
            lines.append(line | {"js_floor": floor})
    return pd.DataFrame(lines).set_index(["method", "group"])


def shares_without_group(
    real: Any, real_groups: pd.Series, generated: Any, seed: int
) -> pd.DataFrame:
    """Return each group's `share` of the samples that were asked for no group, and `oracle_error`.

    `generated` has their features, from which an oracle tells their groups, or else is a series of
    their groups, with no oracle's error.
    """
    true_groups, names = pd.factorize(real_groups)
    table = pd.DataFrame(index=names)
    if isinstance(generated, pd.Series):
        shares = generated.value_counts(normalize=True).reindex(names, fill_value=0)
        return table.assign(share=shares)

    n_groups = len(names)
    of_real, of_generated = assign_groups(real, true_groups, generated, seed)
    confusion = confusion_counts(true_groups, of_real, n_groups)
    assigned = np.bincount(of_generated, minlength=n_groups)
    counts = OracleCounts(assigned, np.zeros(n_groups, int), confusion)
    oracle_error = 1 - confusion.diagonal() / confusion.sum(1)
    return table.assign(share=counts.shares, oracle_error=oracle_error)


def groups_by_letters(real: pd.DataFrame, texts: pd.Series) -> pd.Series:
    """Say which group each text's letters look like: a language check. An empty text has none."""
    examples = real.groupby("group").head(TEXTS_PER_GROUP)
    letters = CountVectorizer(analyzer="char_wb", ngram_range=(1, 3))
    classifier = make_pipeline(letters, MultinomialNB(fit_prior=False))
    classifier.fit(examples["text"], examples["group"])
    return pd.Series(classifier.predict(texts), texts.index).where(texts != "")


def summarise(runs: pd.DataFrame, test_share: float) -> pd.DataFrame:
    """Average the runs over the seeds, with a line for each model and method.

    `worst` is the JS of each seed's worst group, and `overall` the groups' mean by their real
    shares. `over_ordinary` and `over_reweighted` are paired differences in `worst`, and
    `overall_over_ordinary` is one in `overall`. Those five have intervals, for which `test_share`
    is 0 if all seeds have the same test part. They are the independent judge's, and come again
    after `related_` for the judge of the selector's family.
    """
    by_seed = runs.groupby(["model", "method", "seed"], sort=False).apply(_measures_of_run)
    by_method = by_seed.groupby(["model", "method"], sort=False)
    lines = []
    for (model, method), seeds in by_method:
        rivals = {rival: by_method.get_group((model, rival)) for rival in RIVALS}
        line = {"model": model, "method": method, **seeds.mean()}
        for judge in JUDGES:
            for name, values in _compared(seeds, rivals, judge).items():
                mean, low, high = mean_over_splits(values, test_share)
                key = judge + name
                line |= {key: mean, f"{key}_low": low, f"{key}_high": high}
        lines.append(line)
    return pd.DataFrame(lines)


def _compared(
    seeds: pd.DataFrame, rivals: dict[str, pd.DataFrame], judge: str
) -> dict[str, np.ndarray]:
    """Return one judge's figures of each seed, and their differences from the rivals'."""
    worst = seeds[f"{judge}worst"].to_numpy()
    overall = seeds[f"{judge}overall"].to_numpy()
    values = {"worst": worst, "overall": overall}
    for name, rival in rivals.items():
        values[f"over_{name}"] = worst - rival[f"{judge}worst"].to_numpy()
    values["overall_over_ordinary"] = overall - rivals["ordinary"][f"{judge}overall"].to_numpy()
    return values


def _measures_of_run(groups: pd.DataFrame) -> pd.Series:
    real_shares = groups["real_share"].to_numpy()
    shares = groups["share"].to_numpy()
    measures = {"steps": groups["steps"].max(), "draws": real_shares @ groups["draws"].to_numpy()}
    for judge in JUDGES:
        js = groups[f"{judge}js"].to_numpy()
        measures[f"{judge}worst"] = js.max()
        measures[f"{judge}overall"] = real_shares @ js
        measures[f"{judge}delta"] = js.max() - js.min()
    for name in ("ego", "mgo"):  # a method that must be told the group has no shares of its own
        measures[name] = np.nan if np.isnan(shares).any() else CRITERIA[name](real_shares, shares)
    return pd.Series(measures)
