"""Verdicts on the paper's claims, from differences between methods on the same seeds and rows."""

from collections.abc import Collection, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS, judged
from fairteach.fit.settings import BLIND
from fairteach.metrics.classification import Criterion
from fairteach.metrics.intervals import Interval, mean_over_splits
from fairteach.pipeline.evaluation.frontier import against_best, curves, peers_of
from fairteach.pipeline.evaluation.scores import Evidence, Paper, largest_gap

AT_EQUAL_GAP, BEST = "Less error than {} at equal gap", "the best peer"
EARLY, LIMIT = 50, 0.2  # §5.3: after 50 episodes the gap is under 0.20
LATER, WINDOW = 100, 10  # we also look at episode 100, and take means of 10 episodes


def verdict(difference: Interval) -> str:
    """Every claim says that a difference is below zero."""
    if difference.high < 0:
        return "holds"
    return "fails" if difference.low > 0 else "cannot tell"


def short_name(key: str) -> str:
    """A method of the registry, within a sentence."""
    return METHODS[key].in_claims or METHODS[key].title.partition(":")[0]


def _is_base(key: str) -> bool:
    return key in METHODS and METHODS[key].mix is not None and not METHODS[key].peer


def _rivals(methods: Collection[str], titles: dict[str, str]) -> dict[str, str]:
    """The others' names in a sentence: fixed mixes, the paper's peers, ours, and a user's."""
    order = sorted(METHODS, key=lambda key: 0 if _is_base(key) else 1 + METHODS[key].real_only)
    names = {key: short_name(key) for key in order if key not in judged(methods)}
    names |= {key: title for key, title in titles.items() if key not in METHODS}
    return {key: names[key] for key in names if key in methods}


def judge_claims(
    evidence: Evidence,
    paper: Paper,
    titles: dict[str, str] | None = None,
    runs: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """One line per claim and judged method: its value minus the one that it should be below.

    With the `runs` of the peers' curves, errors are compared with those at equal gap.
    """
    claims: list[tuple[str, str, str | None, float]] = []
    for measure, words in [("gap", "Smaller gap"), ("error", "Less error")]:
        for rival, name in _rivals(evidence.methods, titles or {}).items():
            # The paper claims less error than the bases only where its table has it.
            cheaper = "gft" in paper and rival in paper and paper["gft"][0] < paper[rival][0]
            if measure == "gap" or (cheaper if _is_base(rival) else runs is None):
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
    for (claim, measure, other, bound), method in product(claims, judged(evidence.methods)):
        if method != other:
            found = evidence.estimate(measure, method, other).minus(bound)
            line = {"claim": claim, "method": method, "measure": measure}
            ends = dict(zip(["difference", "low", "high"], found, strict=True))
            lines.append(line | ends | {"verdict": verdict(found)})
    if runs is not None:
        lines += _at_equal_gap(evidence, runs)
    columns = ["claim", "method", "measure", "difference", "low", "high", "verdict", "gap", "peer"]
    return pd.DataFrame(lines, columns=columns)


def _at_equal_gap(evidence: Evidence, runs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each judged method's line of the table, against curves that are read at its mean gap."""
    found = curves(runs)
    peers = peers_of("", found, may_use_group=not runs["student"].str.endswith(BLIND).any())
    rivals = {short_name(key): {key: found[key]} for key in peers if not METHODS[key].variant_of}
    if "direct" in found:
        rivals[short_name("direct")] = {"direct": found["direct"]}
    if peers:
        rivals[BEST] = peers
    points = curves(evidence.scores.assign(tolerance=0, needs_group=False))
    for (name, rival), method in product(rivals.items(), judged(evidence.methods)):
        if method in rival:
            continue
        own = points[method].least_gap
        level = max(own, min(curve.least_gap for curve in rival.values()))
        line = against_best(points[method], rival, level, evidence.test_share)
        # A rival that cannot get so low is read at its least gap. Its lead there shows nothing.
        verdicts = {"win": "holds", "lose": "fails"} if level == own else {"win": "holds"}
        yield line | {
            "claim": AT_EQUAL_GAP.format(name),
            "method": method,
            "measure": "error",
            "verdict": verdicts.get(line["verdict"], "cannot tell"),
        }


def real_shares(choices: pd.DataFrame) -> pd.DataFrame:
    """[episode, seed]: the share of real rows among those shown."""
    real = choices[choices["group"] == choices["version"]].groupby(["episode", "seed"])["count"]
    return (real.sum() / choices.groupby(["episode", "seed"])["count"].sum()).unstack("seed")


def judge_dynamics(
    episodes: pd.DataFrame, choices: pd.DataFrame, criterion: Criterion = "equalized_odds"
) -> pd.DataFrame:
    """The two claims of §5.3, as the paper makes them and at episode 100, over seeds."""
    gaps, shares = (
        episodes.pivot(index="episode", columns="seed", values="gap"),
        real_shares(choices),
    )
    tenth, late = max(len(shares) // 10, 1), LATER - WINDOW + 1

    def small_gap(first: int, last: int) -> tuple[str, int, Interval]:
        gap = mean_over_splits(gaps.loc[first:last].mean().to_numpy(), test_share=0)
        measure = f"mean gap in episodes {first} to {last}, minus {LIMIT:g}"
        return measure, last, gap.within(0, largest_gap(criterion)).minus(LIMIT)

    def decline(until: int, length: int) -> Interval:
        change = shares.loc[:until].tail(length).mean() - shares.head(length).mean()
        return mean_over_splits(change.to_numpy(), test_share=0).within(-1, 1)

    claims = {
        f"After {EARLY} episodes the gap is under {LIMIT:g}": small_gap(EARLY + 1, EARLY + WINDOW),
        "The share of real images declines": (
            "share in the last tenth of the episodes, minus that in the first",
            2,
            decline(len(shares), tenth),
        ),
        f"By episode {LATER} the gap is under {LIMIT:g} (not in the paper)": small_gap(late, LATER),
        f"By episode {LATER} the share of real images has declined (not in the paper)": (
            f"share in episodes {late} to {LATER}, minus that in the first {WINDOW}",
            LATER,
            decline(LATER, WINDOW),
        ),
    }
    lines = []
    for claim, (measure, needed, found) in claims.items():
        if len(gaps) < needed:
            measure = f"not measured: it needs {needed} episodes, and the run has {len(gaps)}"
            found = Interval(np.nan, np.nan, np.nan)
        lines.append((claim, measure, *found, verdict(found)))
    return pd.DataFrame(lines, columns=["claim", "measure", "difference", "low", "high", "verdict"])
