import numpy as np

from fairteach.fit.settings import make_classifier
from fairteach.fit.stored import Trees


def test_exported_trees_score_as_scikit_learn_does(rng):
    """It has no public way to read the trees, so this notices if a release changes them."""
    x = rng.normal(size=(300, 3))
    fitted = make_classifier("boosted_trees", 1, 0).fit(x, x[:, 0] * x[:, 1] > 0)
    np.testing.assert_allclose(Trees.of(fitted).scores(x), fitted.predict_proba(x)[:, 1])
