"""Selection against known answers: its quotas, what it gains, and what it must never cost."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from fairteach import select_samples
from fairteach.errors import InputError
from fairteach.samples import audit, divergences, selector
from fairteach.samples.divergences import compare
from fairteach.samples.rejection import GroupPool, _fill
from fairteach.samples.selection import draws_per_sample, select_positions


@pytest.fixture
def blind(monkeypatch):
    """Spare a test the classifiers, if it is about something else."""

    def no_preference(self, *_):
        return np.zeros(len(self.is_real) - self.n_real)

    monkeypatch.setattr(selector.Selector, "of_vectors", no_preference)
    monkeypatch.setattr(divergences, "_log_ratio", lambda x, *_: np.zeros(len(x)))


def people(rng, groups, wrong=0.0):
    """Real people have the years of their degree. In group `b`, a share `wrong` do not."""
    degree = rng.integers(8, size=len(groups))
    is_wrong = (groups == "b") & (rng.random(len(groups)) < wrong)
    columns = {"degree": np.array(list("ABCDEFGH"))[degree], "years": degree ^ is_wrong}
    return pd.DataFrame(columns | {name: rng.normal(size=len(groups)) for name in "uvw"})


def test_a_fault_is_selected_away_and_planted_rows_are_held_back(rng):
    real_groups = np.repeat(["a", "b"], [600, 400])
    groups = np.repeat(["a", "b"], 1000)
    real = people(rng, real_groups)
    made = people(rng, groups, wrong=0.5)
    planted = np.r_[0:50, 1000:1050]
    made.iloc[planted] = real.iloc[np.r_[0:50, 600:650]].to_numpy()
    result = select_samples(
        real, made, real_groups=real_groups, generated_groups=groups, n=500, random_state=0
    )
    kept = made.iloc[result.positions]
    assert (kept["degree"].map("ABCDEFGH".index) != kept["years"]).mean() < 0.02
    assert not np.isin(result.positions, planted).any()
    assert list(result.groups) == list(groups[result.positions]) == ["a"] * 300 + ["b"] * 200
    b = result.by_group.loc["b"]
    assert b["js_after"] < 0.03 < 0.1 < b["js_before"]
    assert b["copies_after"] < 0.05 <= b["copies_before"]
    assert (result.by_group["recall_before"] - result.by_group["recall_after"] <= 0.1).all()
    assert result.before.size == result.after.size == 134
    assert (result.before.copies.share["exact"], result.after.copies.share["exact"]) == (0.05, 0)


def test_the_kept_samples_have_the_real_distribution_if_the_pool_allows_it(rng):
    real = rng.normal(size=(2000, 1))
    made = rng.normal(0.7, 1.3, size=(4000, 1))
    groups = {"real_groups": [0, 1] * 1000, "generated_groups": [0, 1] * 2000}
    kept = made[select_positions(real, made, **groups, n=800, random_state=0), 0]
    assert ks_2samp(kept, rng.normal(size=10_000)).statistic < 0.06
    assert (kept.mean(), kept.std()) == pytest.approx((0, 1), abs=0.12)


def test_the_judge_has_real_samples_that_the_selector_never_saw(rng, blind, monkeypatch):
    seen = []
    judges = []
    keep = GroupPool.keep
    monkeypatch.setattr(GroupPool, "keep", lambda *a: seen.extend(a[0].real) or keep(*a))
    monkeypatch.setattr(audit, "compare", lambda *a: judges.extend(a[0][:, 0]) or compare(*a))
    real, made = rng.normal(size=(2, 240, 1)).astype("float32")
    select_samples(real, made, real_groups=[0, 1] * 120, generated_groups=[0, 1] * 120, n=100)
    is_judge = np.isin(real[:, 0], judges)
    assert (len(seen), is_judge.sum()) == (160, 80)
    assert not is_judge[seen].any()


@pytest.mark.parametrize("seed", range(12))
def test_counts_are_exact_and_copies_never_get_commoner(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    counts = rng.integers([60, 30, 1], [200, 60, 30])
    real_groups = np.repeat([0, 1, 2], counts)
    groups = np.repeat([0, 1, 2], 200)
    real = rng.normal(size=(len(real_groups), 6))
    real[:20] = real[20:40]  # so that some copies may be chance
    made = rng.normal(size=(600, 6))
    is_planted = rng.random(600) < np.array([0.05, 0.3, 0.1])[groups]
    made[is_planted] = rng.choice(real, is_planted.sum())

    def favour_copies(self, vectors):
        return 10.0 * np.isin(vectors[self.n_real :, 0], real[:, 0])

    monkeypatch.setattr(selector.Selector, "of_vectors", favour_copies)
    shares = ["real", "equal"][seed % 2]
    n = int(rng.integers(1, 200))
    kept = select_positions(
        real,
        made,
        real_groups=real_groups,
        generated_groups=groups,
        n=n,
        shares=shares,
        random_state=seed,
    )
    wanted = n * counts / counts.sum() if shares == "real" else n / 3
    assert len(set(kept)) == len(kept) == n
    assert (np.abs(np.bincount(groups[kept], minlength=3) - wanted) < 1).all()
    assert is_planted[kept].mean() <= is_planted.mean()


def test_each_sample_is_drawn_with_its_chance(rng):
    chances = _fill(np.array([1, 2, 4, 8, 100.0]), np.ones(5), 3)
    assert chances == pytest.approx([1 / 7, 2 / 7, 4 / 7, 1, 1])
    group = GroupPool(np.arange(0), np.ones(0), np.arange(5), np.ones(5), np.zeros(5, bool), 3)
    draws = np.array([group._draw(chances, rng) for _ in range(2000)])
    assert np.bincount(draws.ravel()) / 2000 == pytest.approx(chances, abs=0.03)


def test_recall_is_kept_from_a_selector_that_would_lose_it(rng, blind, monkeypatch):
    def one_side(self, vectors):
        return 10.0 * (vectors[self.n_real :, 0] > 0)

    monkeypatch.setattr(selector.Selector, "of_vectors", one_side)
    real = rng.normal(size=(600, 2))
    made = rng.normal(size=(2000, 2))
    groups = {"real_groups": [0, 1] * 300, "generated_groups": [0, 1] * 1000}
    table = select_samples(real, made, **groups, n=400, random_state=0).by_group
    assert (table["random_part"] > 0).all()
    assert (table["recall_before"] - table["recall_after"] <= 0.1).all()


def test_an_oracle_gives_the_real_shares_to_samples_without_groups(rng, blind):
    real_groups = np.repeat([0, 1], [300, 200])
    truth = np.repeat([0, 1], [900, 150])
    real, made = (rng.normal(size=(len(g), 2)) + 6 * g[:, None] for g in (real_groups, truth))
    result = select_samples(real, made, real_groups=real_groups, n=250, random_state=0)
    assert list(np.bincount(truth[result.positions])) == [150, 100]
    assert result.before.shares_differ
    assert not result.after.shares_differ
    with pytest.raises(InputError, match="each group needs 90 real samples, and `1` has 50"):
        select_samples(real[:350], made, real_groups=real_groups[:350], n=250)


def test_texts_lose_their_faults_and_keep_their_length(rng):
    words = np.array(
        ["the", "a", "dog", "cat", "runs", "sleeps", "on", "in", "red", "blue", "house", "park"]
    )

    def texts(n, faults):
        sentences = [rng.choice(words, rng.integers(5, 20)) for _ in range(n)]
        return [" ".join(np.where(rng.random(len(s)) < faults, "zzz", s)) for s in sentences]

    real = pd.Series(texts(400, 0))
    made = pd.Series(texts(1200, 0.05))
    groups = {"real_groups": [0, 1] * 200, "generated_groups": [0, 1] * 600}
    kept = made[select_positions(real, made, **groups, n=300, random_state=0)]
    assert kept.str.contains("zzz").mean() < 0.05 < 0.4 < made.str.contains("zzz").mean()
    assert kept.str.len().mean() == pytest.approx(real.str.len().mean(), rel=0.04)


def test_groups_that_are_tiny_or_never_real_get_no_number(rng, blind):
    real_groups = ["north"] * 120 + ["south"] * 30
    groups = ["north", "south", "mars"] * 100
    sides = rng.normal(size=(150, 2)), rng.normal(size=(300, 2))
    result = select_samples(*sides, real_groups=real_groups, generated_groups=groups, n=100)
    assert result.by_group["kept"].to_dict() == {"north": 80, "south": 20}
    assert result.by_group["js_after"].isna().to_dict() == {"north": False, "south": True}
    assert "No real sample is in `mars`" in result.warnings[0]
    assert result.warnings[1].startswith("`south`: too few real samples")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 100}, r"Draw at least 30 more of `b` \(it needs 50, and has 20\)"),
        ({"n": 0}, "n must be a whole number"),
        ({"n": 2.5}, "n must be a whole number"),
        ({"n": 10, "shares": "fair"}, "shares must be 'real' or 'equal'"),
        ({"n": 10, "embed": "model"}, "`embed` is for texts"),
    ],
)
def test_what_is_refused(options, message, rng):
    groups = {"real_groups": ["a", "b"] * 60, "generated_groups": ["a"] * 100 + ["b"] * 20}
    with pytest.raises(InputError, match=message):
        select_samples(*rng.normal(size=(2, 120, 8)), **groups, **options)


def test_small_groups_get_more_draws():
    shares = np.array([0.85, 0.1, 0.049, 0.001])
    draws = draws_per_sample(shares)
    assert shares @ draws == pytest.approx(4)
    assert (draws[0] - 1) / (draws[1] - 1) == pytest.approx((0.1 / 0.85) ** (1 / 3))
    assert draws[-1] == 12
