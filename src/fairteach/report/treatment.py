"""Our generators' own audit, and what EGT fine-tuning does to it and to the taught student."""

import pandas as pd

from fairteach.evaluation.scores import Evidence
from fairteach.metrics.uncertainty import Estimate, mean_over_splits
from fairteach.report.audits import MEASURES
from fairteach.report.tables import About, Captioned
from fairteach.report.text import number, plus_minus


def treatment_table(audits: pd.DataFrame, about: About) -> Captioned:
    """`audits` has one line for each seed, measure and group of the plain generator."""
    lines = []
    for measure, found in audits.groupby("measure", sort=False):
        values, runs = (
            found.groupby("group")["value"].mean(skipna=False),
            found.drop_duplicates("seed"),
        )
        lines.append(
            {
                "Measure": MEASURES[str(measure)],
                **{f"Into {group}": number(value, 3) for group, value in values.items()},
                "δ": number(runs["delta"].mean(skipna=False), 3),
                "δ, real against real": number(runs["floor"].mean(skipna=False), 3),
                "Runs with p < 0.05": f"{(runs['p_value'] < 0.05).sum()} of {len(runs)}",
            }
        )
    seen = "the judge's features of test images" if about.images else "test rows"
    caption = (
        f"{about.label}. Counterfactuals against the real members of their new group, on {seen}."
    )
    return Captioned(pd.DataFrame(lines), caption)


def compare_variants(audits: pd.DataFrame, students: Evidence) -> pd.DataFrame:
    """Each quantity for the plain generator and for `egt`, with their paired difference."""
    lines = []
    for measure in ("js", "tv"):
        runs = audits[audits["measure"] == measure].groupby(["seed", "variant"])
        for name, values in {"δ": runs["delta"], "Worst group": runs["value"]}.items():
            by_seed = values.max(skipna=False).unstack()
            change = mean_over_splits(
                (by_seed["egt"] - by_seed["plain"]).to_numpy(), students.test_share
            )
            means = by_seed[["plain", "egt"]].mean(skipna=False)
            lines.append((f"{name}, {MEASURES[measure]}", *means, *change))
    for measure in ("error", "gap"):
        means = [students.estimate(measure, variant).mean for variant in ("plain", "egt")]
        lines.append((f"Student's {measure}", *means, *students.estimate(measure, "egt", "plain")))
    return pd.DataFrame(lines, columns=["quantity", "plain", "egt", "change", "low", "high"])


def variants_table(compared: pd.DataFrame, about: About, mode: str) -> Captioned:
    def said(change: Estimate) -> str:
        direction = "lower" if change.high < 0 else "higher" if change.low > 0 else "cannot tell"
        return f"{direction} ({plus_minus(change.mean, change.high, 3, '+')})"

    lines = [
        {
            "Quantity": row["quantity"],
            "As set": number(row["plain"], 3),
            "With EGT": number(row["egt"], 3),
            "Change": said(Estimate(row["change"], row["low"], row["high"])),
        }
        for row in compared.to_dict("records")
    ]
    one = (
        " There is one generator of each kind, so its measures have no interval."
        if about.images
        else ""
    )
    caption = (
        f"{about.label}. Fine-tuning as set and with EGT ({mode}), on the same {about.repeat}s, "
        f"± 95 % interval. The student is that of the tuned mix.{one}"
    )
    return Captioned(pd.DataFrame(lines), caption)
