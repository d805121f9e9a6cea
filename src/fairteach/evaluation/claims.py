"""Verdicts on the paper's claims, from differences between methods on the same seeds and rows."""

from collections.abc import Collection

import pandas as pd

from fairteach.baselines.registry import METHODS
from fairteach.evaluation.scores import Evidence, Paper
from fairteach.metrics.uncertainty import Estimate, mean_over_splits

EARLY, LIMIT = 50, 0.2  # §5.3: after 50 episodes the gap is under 0.20


def verdict(difference: Estimate) -> str:
    """Every claim says that a difference is below zero."""
    if difference.high < 0:
        return "holds"
    return "fails" if difference.low > 0 else "cannot tell"


def teachers(methods: Collection[str]) -> list[str]:
    """Those of `methods` that the claims are about: they teach with counterfactuals."""
    return [key for key, m in METHODS.items() if key in methods and m.teacher and not m.real_only]


def _is_base(key: str) -> bool:
    return key in METHODS and METHODS[key].mix is not None and not METHODS[key].peer


def _rivals(methods: Collection[str], titles: dict[str, str]) -> dict[str, str]:
    """The others' names in a sentence: fixed mixes, the paper's peers, ours, and a user's."""
    order = sorted(METHODS, key=lambda key: 0 if _is_base(key) else 1 + METHODS[key].real_only)
    names = {key: METHODS[key].in_claims or METHODS[key].title.partition(":")[0] for key in order}
    names |= {key: title for key, title in titles.items() if key not in METHODS}
    return {key: names[key] for key in names if key in methods and key not in teachers(methods)}


def judge_claims(
    evidence: Evidence, paper: Paper, titles: dict[str, str] | None = None
) -> pd.DataFrame:
    """One line per claim and teacher: the teacher's value minus the one that it should be below."""
    claims: list[tuple[str, str, str | None, float]] = []
    for measure, words in [("gap", "Smaller gap"), ("error", "Less error")]:
        for rival, name in _rivals(evidence.methods, titles or {}).items():
            # The paper claims less error than the bases only where its table has it.
            cheaper = "gft" in paper and rival in paper and paper["gft"][0] < paper[rival][0]
            if measure == "gap" or cheaper or not _is_base(rival):
                ours = " (not in the paper)" if paper and rival not in paper else ""
                claims.append((f"{words} than {name}{ours}", measure, rival, 0))
    if "gft" in paper:
        error, gap = paper["gft"]
        claims.append((f"Gap of at most {gap:g}", "gap", None, gap))
        claims.append((f"Error of at most {error:g} %", "error", None, error / 100))
        if "real" in paper and (cost := error - paper["real"][0]) >= 0:
            claim = f"At most {cost:.1f} points more error than Base1"
            claims.append((claim, "error", "real", cost / 100))
    lines = []
    for claim, measure, other, bound in claims:
        for teacher in teachers(evidence.methods):
            found = Estimate(*(end - bound for end in evidence.estimate(measure, teacher, other)))
            lines.append((claim, teacher, measure, *found, verdict(found)))
    columns = ["claim", "method", "measure", "difference", "low", "high", "verdict"]
    return pd.DataFrame(lines, columns=columns)


def real_shares(choices: pd.DataFrame) -> pd.DataFrame:
    """[episode, seed]: the share of real rows among those shown."""
    real = choices[choices["group"] == choices["version"]].groupby(["episode", "seed"])["count"]
    return (real.sum() / choices.groupby(["episode", "seed"])["count"].sum()).unstack("seed")


def judge_dynamics(episodes: pd.DataFrame, choices: pd.DataFrame) -> pd.DataFrame:
    """The two claims of §5.3, with intervals over seeds."""
    gaps, shares = (
        episodes.pivot(index="episode", columns="seed", values="gap"),
        real_shares(choices),
    )
    tenth = max(len(shares) // 10, 1)
    claims = {
        f"After {EARLY} episodes the gap is under {LIMIT:g}": (
            f"mean gap in episodes {EARLY + 1} to {EARLY + 10}, minus {LIMIT:g}",
            gaps.loc[EARLY + 1 : EARLY + 10].mean() - LIMIT,
        ),
        "The share of real images declines": (
            "share in the last tenth of the episodes, minus that in the first",
            shares.tail(tenth).mean() - shares.head(tenth).mean(),
        ),
    }
    lines = []
    for claim, (measure, by_seed) in claims.items():
        found = mean_over_splits(by_seed.to_numpy(), test_share=0)
        lines.append((claim, measure, *found, verdict(found)))
    return pd.DataFrame(lines, columns=["claim", "measure", "difference", "low", "high", "verdict"])
