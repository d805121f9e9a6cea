"""A batch against the training rows: a shift in the decisions, and the same rows again."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from fairteach.data.columns import OTHER, Numbers
from fairteach.data.selection import UNKNOWN
from fairteach.fit import reasons
from fairteach.fit.guard import in_one_line

if TYPE_CHECKING:
    from fairteach.fit.model import Model

MIN_WATCHED = 25  # rows. A smaller batch says nothing of a shift.
BEYOND_CHANCE = 4  # standard errors, which one ordinary batch in 16,000 exceeds
SHIFT_POINTS = 0.05  # a share that moves by this much has shifted,
SHIFT_FACTOR = 1.5  # and so has a rare decision that becomes this much rarer or commoner
MAX_CAUSES = 3
MIN_CAUSE = 0.2  # of the largest cause's part in a shift
EXPLAINED_ROWS = 2000  # of a batch, to find the causes
ENCODED_AT_ONCE = 25_000  # rows

ROWS_PER_SUM = 25  # of a sketch, so that no sum tells of one row
MIN_SUMS = 16  # with fewer, their noise cannot be estimated
MAX_SUMS = 512
HASHED_FEATURES = 256
OVERLAP_BEYOND_CHANCE = 5  # standard errors
TWINS_MARGIN = 1.2  # on the share of new rows that equal a training row by coincidence


@dataclass(frozen=True)
class Sketch:
    """Sums over a set of rows, by which it is known again in any order and any kind of file.

    A row's hash picks one of the sums, and adds 1 or -1 to it. The product of two such count
    sketches estimates how many rows they share. Many rows go into each sum, so none can be read.
    """

    sums: list[int]
    """Of the rows that the model learnt from. Too few rows have none."""
    learnt: int
    """A checksum of those rows."""
    whole: int
    """A checksum of all the user's rows, with those that were held out."""
    repeated: float
    """The share of the rows that have a twin, which is also how often a new row has one."""

    @classmethod
    def of(cls, hashes: np.ndarray, learnt: np.ndarray) -> Self:
        """Sketch the rows of the user's data, from their hashes."""
        repeated = float(pd.Index(hashes).duplicated(keep=False).mean())
        size = min(int(learnt.sum()) // ROWS_PER_SUM, MAX_SUMS)
        sums = _signed_sums(hashes[learnt], size).tolist() if size >= MIN_SUMS else []
        return cls(sums, _checksum(hashes[learnt]), _checksum(hashes), repeated)


@dataclass(frozen=True)
class TrainingSummary:
    """Aggregates of the rows that a model learnt from. It holds no row."""

    n_rows: int
    shares: list[float]
    """The share of them that the model predicts 1, or else each class, or above each quartile."""
    shares_unseen: list[float]
    """Those of held-out rows, if they are known. Trees are surer of rows that they have seen."""
    means: list[float]
    """Of each column of the student's matrix."""
    sketch: Sketch

    @classmethod
    def of(
        cls,
        model: "Model",
        features: pd.DataFrame,
        group: pd.Series | None,
        learnt: np.ndarray,
        unseen: np.ndarray | None,
    ) -> Self:
        """Summarise the rows of the user's data. `learnt` marks those that taught."""
        n_rows = int(learnt.sum())
        scores = []
        sums = []
        hashes = []
        for first in range(0, len(features), ENCODED_AT_ONCE):
            rows = slice(first, first + ENCODED_AT_ONCE)
            matrix = model.matrix(features.iloc[rows], None if group is None else group.iloc[rows])
            scores.append(model.matrix_scores(matrix))
            sums.append(learnt[rows] @ matrix)
            hashes.append(_row_hashes(model, matrix))
        decisions = model.kind.decide_scores(np.concatenate(scores))
        if unseen is None:
            unseen = decisions if learnt.all() else decisions[~learnt]
        shares = model.kind.outcomes(decisions[learnt]).mean(0).tolist()
        shares_unseen = model.kind.outcomes(unseen).mean(0).tolist()
        means = np.sum(sums, axis=0) / n_rows
        sketch = Sketch.of(np.concatenate(hashes), learnt)
        return cls(n_rows, shares, shares_unseen, means.tolist(), sketch)


def shift(model: "Model", matrix: np.ndarray, scores: np.ndarray) -> list[str]:
    """Give at most one line on a share that has moved by much, and by more than chance."""
    training = model.training
    if training is None or len(scores) < MIN_WATCHED:
        return []
    now = model.kind.outcomes(model.kind.decide_scores(scores)).mean(0)
    nearest = now.clip(*np.sort([training.shares, training.shares_unseen], axis=0))
    surprises = [
        _surprise_of_share(before, training.n_rows, share, len(scores)) * _matters(before, share)
        for before, share in zip(nearest, now, strict=True)
    ]
    outcome = int(np.argmax(surprises))
    if surprises[outcome] < BEYOND_CHANCE:
        return []
    rose = bool(now[outcome] > nearest[outcome])
    causes = _causes(model, training, matrix, rose=rose)
    behind = f"Behind it: {in_one_line(causes)}" if causes else "No one column's mean explains it."
    name = "1" if model.kind.task == "binary" else f"`{model.kind.outcome_names[outcome]}`"
    return [
        f"The share predicted {name} {'rose' if rose else 'fell'} from "
        f"{training.shares[outcome]:.1%} in training to {now[outcome]:.1%} in these "
        f"{len(scores):,} rows. {behind} Check the data, and audit the model again."
    ]


def seen_before(model: "Model", matrix: np.ndarray) -> list[str]:
    """Give at most one line on a batch of which the model learnt from a good part."""
    training = model.training
    if training is None or len(matrix) < MIN_WATCHED:
        return []
    hashes = _row_hashes(model, matrix)
    if _checksum(hashes) == training.sketch.learnt:
        amount = "all"
    elif _checksum(hashes) == training.sketch.whole:
        amount = f"{training.n_rows:,}"
    elif share := _shared(training, hashes):
        amount = f"about {share:.0%}"
    else:
        return []
    return [
        f"The model learnt from {amount} of these rows, so an audit of them flatters it. Judge it "
        "on new rows."
    ]


def _matters(before: float, now: float) -> bool:
    if before > 0.5:
        return _matters(1 - before, 1 - now)
    smaller, larger = sorted([before, now])
    return larger - smaller >= SHIFT_POINTS or larger >= SHIFT_FACTOR * smaller


def _surprise_of_share(before: float, n_before: int, now: float, n_now: int) -> float:
    """Give the likelihood-ratio test of two shares in standard errors. It suits small counts."""
    sizes = np.array([n_before, n_now])
    shares = np.array([before, now]).clip(0, 1)
    pooled = sizes @ shares / sizes.sum()
    divergences = rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled)
    return float(np.sqrt(max(2 * sizes @ divergences, 0)))


def _causes(
    model: "Model", training: TrainingSummary, matrix: np.ndarray, *, rose: bool
) -> list[str]:
    """Describe the columns that have changed beyond chance, and moved the scores that way most."""
    changes = _changes(model, training, matrix)
    pushes = changes["surprise"]
    if model.kind.task == "binary" and reasons.can_explain(model.student):
        sample = np.random.default_rng(0).permutation(len(matrix))[:EXPLAINED_ROWS]
        mean_parts = reasons.explain(model, matrix[sample]).mean()
        pushes = mean_parts[changes.index] * (1 if rose else -1)
    pushes = pushes[pushes > 0].nlargest(MAX_CAUSES)
    chosen = pushes.index[pushes >= MIN_CAUSE * pushes.max()]
    return [_in_words(model, str(name), changes.loc[name].to_dict()) for name in chosen]


def _changes(model: "Model", training: TrainingSummary, matrix: np.ndarray) -> pd.DataFrame:
    """Give, for each of the user's columns that has changed, the feature that shows it best."""
    features = pd.DataFrame(model.encoder.layout, columns=["feature", "category"])
    features["column"] = model.sources
    if model.encoder.sees_group:
        name = reasons.free_name("group", model.sources)
        groups = pd.DataFrame({"feature": None, "category": model.groups, "column": name})
        features = pd.concat([features, groups], ignore_index=True)
    before = np.array(training.means)
    now = matrix.mean(axis=0)
    surprise = np.abs(now - before) / np.sqrt(1 / len(matrix) + 1 / training.n_rows)
    for flag in np.flatnonzero(features["category"].notna()):
        surprise[flag] = _surprise_of_share(before[flag], training.n_rows, now[flag], len(matrix))
    features = features.assign(before=before, now=now, surprise=surprise)
    # Of a column's categories, the one that has grown says most.
    features["size"] = np.where(features["category"].notna(), now - before, np.abs(now - before))
    changed = features[surprise >= BEYOND_CHANCE].sort_values("size", ascending=False)
    return changed.drop_duplicates("column").set_index("column")


def _in_words(model: "Model", column: str, change: dict) -> str:
    feature = change["feature"]
    category = change["category"]
    if column in model.inputs.embedded:
        return f"the {model.inputs.embedded[column].content}s in `{column}` have changed"
    if pd.isna(category):
        use = model.columns.used[column]
        assert isinstance(use, Numbers)
        if model.given and column == model.given.column:
            return f"`{column}` is {'higher' if change['now'] > change['before'] else 'lower'}"
        mean = model.encoder.mean[column]
        scale = model.encoder.scale[column]
        before, now = (use.shown(_rounded(mean, scale, change[key])) for key in ("before", "now"))
        return f"`{column}` averages {now} (was {before})"
    shares = np.array([change["before"], change["now"]])
    subject = "the group" if pd.isna(feature) else f"`{column}`"
    if not pd.isna(feature) and feature != column:  # it is the flag for a missing number
        shares = shares if category == "yes" else 1 - shares
        category = UNKNOWN
    what = {UNKNOWN: "missing", OTHER: "rare or new"}.get(category, f"`{category}`")
    return f"{subject} is {what} in {shares[1]:.0%} of rows (was {shares[0]:.0%})"


def _rounded(mean: float, scale: float, standardised: float) -> float:
    """Give a value in the user's units, to about a hundredth of the column's spread."""
    return round(mean + scale * standardised, 2 - int(np.floor(np.log10(scale) + 0.5)))


def _shared(training: TrainingSummary, hashes: np.ndarray) -> float:
    """Estimate the share of a batch that the model learnt from, or give 0 if chance explains it."""
    learnt = np.array(training.sketch.sums, float)
    if not learnt.any():
        return 0
    n_rows = len(hashes)
    sums = _signed_sums(hashes, len(learnt))
    # Each sum of the batch is a share of the training rows' sum, plus the other rows' noise.
    slope = sums @ learnt / (learnt @ learnt)
    noise = np.linalg.norm(sums - slope * learnt) / np.sqrt(len(sums) - 1)
    least = slope - OVERLAP_BEYOND_CHANCE * noise / np.linalg.norm(learnt)
    if least * training.n_rows <= TWINS_MARGIN * training.sketch.repeated * n_rows:
        return 0
    return min(slope * training.n_rows / n_rows, 1)


def _row_hashes(model: "Model", matrix: np.ndarray) -> np.ndarray:
    """Hash each row's features. The last digits, which a file or a processor may change, go."""
    sources = model.sources[:HASHED_FEATURES]
    values = matrix[:, : len(sources)].astype(np.float32)
    is_embedded = np.array([name in model.inputs.embedded for name in sources])
    values[:, is_embedded] = values[:, is_embedded] > 0
    weights = _mixed(np.arange(1, len(sources) + 1, dtype=np.uint64))
    bits = (values + np.float32(0)).view(np.uint32)  # the addition makes -0.0 a plain zero
    return _mixed(np.einsum("ij,j->i", bits, weights))


def _signed_sums(hashes: np.ndarray, size: int) -> np.ndarray:
    """Make a count sketch. Twins are numbered, so that each counts as a row of its own."""
    numbers = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
    places = (_mixed(hashes + numbers) % np.uint64(2 * size)).astype(int)
    counts = np.bincount(places, minlength=2 * size)
    return counts[:size] - counts[size:]


def _mixed(words: np.ndarray) -> np.ndarray:
    """Scramble 64-bit words as SplitMix64 does. Stored sketches depend on it."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _checksum(hashes: np.ndarray) -> int:
    """Add up the rows' hashes, so that their order does not count."""
    return int(hashes.sum()) % 2**32
