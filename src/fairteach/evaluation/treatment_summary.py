"""The methods of training for equal treatment, compared over the seeds."""

import pandas as pd

from fairteach.metrics.shares import CRITERIA
from fairteach.metrics.uncertainty import mean_over_splits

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
