"""Features on which the experiments compare samples, and which need no pretrained model.

They are fitted to the training part, and are then the same for real and generated samples.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from fairteach.data.table import numeric_columns

TOKEN = re.compile(r"\w+|[^\w\s]")
SIZES = {"word": 1, "pair": 2, "triple": 3}


def components(training: pd.DataFrame | np.ndarray, count: int) -> Callable[[Any], np.ndarray]:
    """Make the function that gives samples' first principal components.

    A table's categories become one-hot columns, and all its columns are standardised.
    """
    encoder = (
        _row_encoder(training) if isinstance(training, pd.DataFrame) else FunctionTransformer()
    )
    x = encoder.fit_transform(training)
    axes = PCA(min(count, *x.shape), random_state=0).fit(x)
    return lambda samples: axes.transform(encoder.transform(samples))


def _row_encoder(training: pd.DataFrame) -> Any:
    numbers = list(numeric_columns(training))
    categories = list(training.columns.drop(numbers))
    columns = make_column_transformer(
        (SimpleImputer(add_indicator=True), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )
    return make_pipeline(columns, StandardScaler())


class Wording:
    """Describes texts as the selector does: by length, repeats and what no training text has."""

    def __init__(self, training: Sequence[str]) -> None:
        self.known = {run for text in training for runs in _runs(text).values() for run in runs}

    def features(self, texts: Sequence[str]) -> pd.DataFrame:
        """Return a line of numbers for each text."""
        lines = []
        for text in texts:
            line: dict[str, float] = {"length": len(text)}
            for name, runs in _runs(text).items():
                total = max(len(runs), 1)
                line[f"{name}s"] = len(runs)
                line[f"unseen {name}s"] = sum(run not in self.known for run in runs) / total
                line[f"different {name}s"] = len(set(runs)) / total
            lines.append(line)
        return pd.DataFrame(lines)


def _runs(text: str) -> dict[str, list[tuple[str, ...]]]:
    """List a text's words, and its pairs and triples of words."""
    words = ["<start>", *TOKEN.findall(text.lower()), "<end>"]
    return {
        name: [tuple(words[first : first + size]) for first in range(len(words) - size + 1)]
        for name, size in SIZES.items()
    }
