import json
import shutil
from pathlib import Path

import numpy as np

import fairteach
from fairteach.data.settings import Dialect
from fairteach.fit.settings import make_classifier
from fairteach.fit.stored import Trees

PROMISES = Path(__file__).parents[1] / "promises"


def test_exported_trees_score_as_scikit_learn_does(rng):
    """It has no public way to read the trees, so this notices if a release changes them."""
    x = rng.normal(size=(300, 3))
    fitted = make_classifier("boosted_trees", 1, 0).fit(x, x[:, 0] * x[:, 1] > 0)
    np.testing.assert_allclose(Trees.of(fitted).scores(x), fitted.predict_proba(x)[:, 1])


def test_format_1_reads_as_it_always_did(tmp_path):
    """Its numeric groups are not told apart by their spelling, and a totals row is a row."""
    folder = shutil.copytree(PROMISES / "025b118/teach/logistic", tmp_path / "model")
    document = json.loads((folder / "model.json").read_text())
    document["design"]["groups"] = ["1.1", "2"]
    (folder / "model.json").write_text(json.dumps(document))
    inputs = fairteach.load(folder).inputs
    (path := tmp_path / "t.csv").write_text(
        "team,job,age\n1.1,2024-01-01,2\n1.10,True,3\n,Total,5\n"
    )
    raw = inputs.open(path, Dialect(), ["job"])
    assert raw.column("job").tolist() == ["2024-01-01", "True", "Total"]
    assert inputs.group(raw).tolist() == ["1.1", "1.1", "(missing)"]
