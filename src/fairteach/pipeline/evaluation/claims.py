"""Verdicts on the paper's claims, from differences between methods on the same seeds and rows.

Every claim is put so that it says that some difference is below zero.
"""

from collections.abc import Collection
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS, PLAIN, judged
from fairteach.fit.settings import BLIND
from fairteach.metrics.criteria import Criterion
from fairteach.metrics.intervals import Interval, mean_over_splits
from fairteach.pipeline.evaluation.frontier import (
    Curve,
    against_best,
    curves_by_method,
    peer_curves,
)
from fairteach.pipeline.evaluation.scores import MethodScores, Paper, as_columns, largest_gap

AT_EQUAL_GAP = "Less error than {} at equal gap"
BEST_PEER = "the best peer"

# §5.3 says that after 50 episodes the gap is under 0.20.
EARLY_EPISODE = 50
GAP_LIMIT = 0.2
# We also look at episode 100, and take means of 10 episodes.
LATER_EPISODE = 100
WINDOW = 10


class Claim(NamedTuple):
    """The claim that a method's `measure`, minus that of any `rival`, is below `bound`."""

    words: str
    measure: str
    rival: str | None = None
    bound: float = 0


def verdict(difference: Interval) -> str:
    """Judge the claim that a difference is below zero."""
    if difference.high < 0:
        return "holds"
    if difference.low > 0:
        return "fails"
    return "cannot tell"


def short_name(method: str) -> str:
    """Name a method of the registry within a sentence."""
    return METHODS[method].in_claims or METHODS[method].title.partition(":")[0]


def judge_claims(
    scored: MethodScores,
    paper: Paper,
    titles: dict[str, str] | None = None,
    runs: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Test each claim for each of our teachers, and for each method of the user's.

    Parameters
    ----------
    scored : MethodScores
        The methods of the table.
    paper : mapping
        The paper's error and gap by method. It is empty for a data set that the paper lacks.
    titles : dict, optional
        The titles of the entries under `methods:`.
    runs : DataFrame, optional
        The runs of the peers' curves. With them, errors are compared at equal gap.

    Returns
    -------
    DataFrame
        A line for each claim and method: its value minus the one that it should be below, and
        the verdict.
    """
    rivals = _rivals(scored.methods, titles or {})
    claims = _comparisons(rivals, paper, has_curves=runs is not None) + _bounds(paper)
    lines = []
    for claim, method in product(claims, judged(scored.methods)):
        if method == claim.rival:
            continue
        difference = scored.estimate(claim.measure, method, claim.rival).minus(claim.bound)
        lines.append(
            {
                "claim": claim.words,
                "method": method,
                "measure": claim.measure,
                **as_columns(difference),
                "verdict": verdict(difference),
            }
        )
    if runs is not None:
        lines += _judge_at_equal_gap(scored, runs)
    columns = ["claim", "method", "measure", "difference", "low", "high", "verdict", "gap", "peer"]
    return pd.DataFrame(lines, columns=columns)


def _is_base(method: str) -> bool:
    """Say whether a method is one of the paper's fixed mixes, Base1 to Base6."""
    return method in METHODS and METHODS[method].mix is not None and not METHODS[method].peer


def _rivals(methods: Collection[str], titles: dict[str, str]) -> dict[str, str]:
    """Name the rivals among `methods`: the bases, the paper's peers, ours, and then a user's."""

    def rank(method: str) -> int:
        if _is_base(method):
            return 0
        return 2 if METHODS[method].real_only else 1

    rivals = {}
    for method in sorted(METHODS, key=rank):
        if method in methods and method not in judged(methods):
            rivals[method] = short_name(method)
    for method, title in titles.items():
        if method in methods and method not in METHODS:
            rivals[method] = title
    return rivals


def _comparisons(rivals: dict[str, str], paper: Paper, has_curves: bool) -> list[Claim]:
    """List the claims of a smaller gap than a rival's, and then those of less error."""
    on_gap = []
    on_error = []
    for rival, name in rivals.items():
        remark = " (not in the paper)" if paper and rival not in paper else ""
        on_gap.append(Claim(f"Smaller gap than {name}{remark}", "gap", rival))
        if _is_base(rival):  # the paper claims less error than a base only where its table has it
            is_claimed = "gft" in paper and rival in paper and paper["gft"][0] < paper[rival][0]
        else:
            is_claimed = not has_curves
        if is_claimed:
            on_error.append(Claim(f"Less error than {name}{remark}", "error", rival))
    return on_gap + on_error


def _bounds(paper: Paper) -> list[Claim]:
    """List the claims that a method does as well as the paper's teacher does in the paper."""
    if "gft" not in paper:
        return []
    error, gap = paper["gft"]
    claims = [
        Claim(f"Gap of at most {gap:g}", "gap", bound=gap),
        Claim(f"Error of at most {error:g} %", "error", bound=error / 100),
    ]
    if PLAIN in paper and (cost := error - paper[PLAIN][0]) >= 0:
        words = f"At most {cost:.1f} points more error than Base1"
        claims.append(Claim(words, "error", PLAIN, cost / 100))
    return claims


def _judge_at_equal_gap(scored: MethodScores, runs: pd.DataFrame) -> list[dict[str, Any]]:
    """Compare each judged method's line of the table with curves that are read at its mean gap."""
    points = curves_by_method(scored.scores.assign(tolerance=0, needs_group=False))
    lines = []
    for (name, curves), method in product(_rival_curves(runs).items(), judged(scored.methods)):
        if method in curves:
            continue
        method_gap = points[method].least_gap
        rival_gap = min(curve.least_gap for curve in curves.values())
        level = max(method_gap, rival_gap)
        line = against_best(points[method], curves, level, scored.test_share)
        # A rival that cannot get so low is read at its least gap. Its lead there shows nothing.
        if line["verdict"] == "win":
            outcome = "holds"
        elif line["verdict"] == "lose" and level == method_gap:
            outcome = "fails"
        else:
            outcome = "cannot tell"
        claim = AT_EQUAL_GAP.format(name)
        line.update(claim=claim, method=method, measure="error", verdict=outcome)
        lines.append(line)
    return lines


def _rival_curves(runs: pd.DataFrame) -> dict[str, dict[str, Curve]]:
    """Give the curves of each rival at equal gap, by its name. The best peer has all the peers'."""
    curves = curves_by_method(runs)
    hides_group = runs["student"].str.endswith(BLIND).any()
    peers = peer_curves(curves, may_use_group=not hides_group)
    rivals = {}
    for method, curve in peers.items():
        if not METHODS[method].variant_of:
            rivals[short_name(method)] = {method: curve}
    if "direct" in curves:
        rivals[short_name("direct")] = {"direct": curves["direct"]}
    if peers:
        rivals[BEST_PEER] = peers
    return rivals


def real_shares(choices: pd.DataFrame) -> pd.DataFrame:
    """Give the share of real rows among those that the teacher shows, by [episode, seed]."""
    real_choices = choices[choices["group"] == choices["version"]]
    n_real = real_choices.groupby(["episode", "seed"])["count"].sum()
    n_shown = choices.groupby(["episode", "seed"])["count"].sum()
    return (n_real / n_shown).unstack("seed")


def judge_dynamics(
    episodes: pd.DataFrame, choices: pd.DataFrame, criterion: Criterion = "equalized_odds"
) -> pd.DataFrame:
    """Test the two claims of §5.3 over the seeds, as the paper makes them and at episode 100."""
    gaps = episodes.pivot(index="episode", columns="seed", values="gap")
    shares = real_shares(choices)

    def judge(claim: str, measure: str, difference: Interval, needed: int) -> dict[str, Any]:
        if len(gaps) < needed:
            measure = f"not measured: it needs {needed} episodes, and the run has {len(gaps)}"
            difference = Interval(np.nan)
        line = {"claim": claim, "measure": measure, **as_columns(difference)}
        return line | {"verdict": verdict(difference)}

    def judge_gap(claim: str, first: int, last: int) -> dict[str, Any]:
        by_seed = gaps.loc[first:last].mean().to_numpy()
        mean_gap = mean_over_splits(by_seed, test_share=0).within(0, largest_gap(criterion))
        measure = f"mean gap in episodes {first} to {last}, minus {GAP_LIMIT:g}"
        return judge(claim, measure, mean_gap.minus(GAP_LIMIT), needed=last)

    def change_in_share(last: int, window: int) -> Interval:
        by_seed = shares.loc[:last].tail(window).mean() - shares.head(window).mean()
        return mean_over_splits(by_seed.to_numpy(), test_share=0).within(-1, 1)

    tenth = max(len(shares) // 10, 1)
    late = LATER_EPISODE - WINDOW + 1
    lines = [
        judge_gap(
            f"After {EARLY_EPISODE} episodes the gap is under {GAP_LIMIT:g}",
            first=EARLY_EPISODE + 1,
            last=EARLY_EPISODE + WINDOW,
        ),
        judge(
            "The share of real images declines",
            "share in the last tenth of the episodes, minus that in the first",
            change_in_share(len(shares), tenth),
            needed=2,
        ),
        judge_gap(
            f"By episode {LATER_EPISODE} the gap is under {GAP_LIMIT:g} (not in the paper)",
            first=late,
            last=LATER_EPISODE,
        ),
        judge(
            f"By episode {LATER_EPISODE} the share of real images has declined (not in the paper)",
            f"share in episodes {late} to {LATER_EPISODE}, minus that in the first {WINDOW}",
            change_in_share(LATER_EPISODE, WINDOW),
            needed=LATER_EPISODE,
        ),
    ]
    return pd.DataFrame(lines)
