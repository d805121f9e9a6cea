"""The flip test of the model that `fairteach teach` made, for its report."""

import numpy as np
import pandas as pd

from fairteach.cli.teach_job import Dataset, Job
from fairteach.cli.teach_trial import Trial
from fairteach.counterfactual.flips.result import flips_of
from fairteach.counterfactual.flips.versions import People, all_versions, fit_generator
from fairteach.errors import InputError
from fairteach.estimator.model import Model
from fairteach.evaluation.estimates import Tree, estimate

MOST_COLUMNS, MOST_ROWS = 30, 5000
LEARNT_FROM = 3000  # rows. A rate needs fewer than a list of people does.


def own_flips(job: Job, data: Dataset, trial: Trial) -> Tree:
    """By the sequential generator, which teaches under neither teacher. Or else `why_not`."""
    taught = trial.taught
    used = list(taught.model.columns.used)
    if data.score:
        return {"why_not": "your model would have to score the counterfactuals"}
    if job.embed:
        return {"why_not": "images would need a generator of their own"}
    if len(used) > MOST_COLUMNS:
        return {"why_not": f"it would take long with over {MOST_COLUMNS} columns"}

    def people(rows: pd.Index, most: int) -> People:
        rows = rows[data.group[rows].isin(taught.rows.groups)]
        rows = rows[np.random.default_rng(job.seed).permutation(len(rows))[:most]].sort_values()
        features = data.features.loc[rows, used]
        return People(features, features, data.group[rows], features[[]], data.kinds)

    try:
        generator = fit_generator(people(data.group.index[trial.training], LEARNT_FROM), max_fits=0)
        versions = all_versions(
            people(trial.rows.index, MOST_ROWS), generator, job.seed, explained=False
        )
    except InputError:
        return {"why_not": "some group has too few rows"}

    def rates(model: Model) -> Tree:
        found = flips_of(versions.key, (model.scores(versions.cells, versions.key["to"]) > 0.5) * 1)
        others = {"column_only": found.column_only, "floor": found.floor}
        return estimate(found.rate, *found.interval) | others

    before = None if data.source.baseline else rates(taught.plain)
    return {"rows": versions.key["row"].nunique(), "before": before, "after": rates(taught.model)}
