"""Predict one of several classes, so that each is as common in every group."""

import pandas as pd

from fairteach import GFTClassifier, audit
from fairteach.data.simulate import simulate

X = simulate(12_000, seed=0)
band = pd.qcut(X.pop("income"), 3, labels=["low", "middle", "high"]).astype(str)

gaps = {}
for max_gap in (1, 0.05):  # 1 is no limit
    model = GFTClassifier(group_columns="team", criterion="demographic_parity", max_gap=max_gap)
    model.fit(X[:8000], band[:8000])
    found = audit(band[8000:], model.predict(X[8000:]), sensitive_features=X["team"][8000:])
    gaps[max_gap] = found.gaps.loc["demographic_parity", "difference"]
    print(f"max_gap={max_gap}: the gap on new rows is {gaps[max_gap]:.3f}")
print(found.by_class.round(2))
