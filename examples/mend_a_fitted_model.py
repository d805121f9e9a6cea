"""Mend a model that is fitted already, without training it again."""

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator

from fairteach import GFTClassifier, audit
from fairteach.data.simulate import simulate


def people(n_rows: int, seed: int):
    table = simulate(n_rows, seed)
    return table[["age", "income", "hours"]], table["hired"], table["team"]


X, y, _ = people(10_000, seed=0)
yours = HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(X, y)

# Teach on rows that your model has not learnt from. The mended model never sees the team.
X, y, team = people(10_000, seed=1)
mended = GFTClassifier(FrozenEstimator(yours), max_gap=0.05).fit(X, y, sensitive_features=team)

X, y, team = people(10_000, seed=2)
gaps = {}
for name, model in {"yours": yours, "mended": mended}.items():
    found = audit(y, model.predict(X), sensitive_features=team)
    gaps[name] = found.gaps.loc["equalized_odds", "difference"]
    print(f"{name}: accuracy {model.score(X, y):.3f}, gap {gaps[name]:.3f}")
