"""Teach a classifier of texts, which never sees the group.

The student here counts words. `fairteach.teach(..., text="message")` takes a pretrained embedder.
"""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from fairteach import GFTClassifier, audit


def tickets(n_rows: int, seed: int):
    """One office's tickets are urgent more often, and a plain model sees that by its greeting."""
    rng = np.random.default_rng(seed)
    office = rng.choice(["north", "south"], n_rows)
    urgent = rng.random(n_rows) < np.where(office == "north", 0.65, 0.35)
    alarming = rng.random((n_rows, 4)) < np.where(urgent, 0.7, 0.3)[:, None]
    words = np.where(alarming, ["down", "now", "lost", "fails"], ["slow", "soon", "odd", "asks"])
    greetings = np.where(office == "north", "hello", "dear team")
    texts = [" ".join([greeting, *row]) for greeting, row in zip(greetings, words, strict=True)]
    return texts, urgent, office


texts, urgent, office = tickets(6000, seed=0)
student = make_pipeline(CountVectorizer(), LogisticRegression())
taught = GFTClassifier(student, max_gap=0.1).fit(texts, urgent, sensitive_features=office)
plain = student.fit(texts, urgent)

texts, urgent, office = tickets(6000, seed=1)  # on so few, a gap is off by about 0.02
gaps = {}
for name, model in {"plain": plain, "taught": taught}.items():
    found = audit(urgent, model.predict(texts), sensitive_features=office)
    gaps[name] = found.gaps.loc["equalized_odds", "difference"]
    print(f"{name}: accuracy {model.score(texts, urgent):.3f}, gap {gaps[name]:.3f}")
