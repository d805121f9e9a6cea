import runpy

import pytest

from fairteach.pipeline.project import ROOT

CLAIMS = {
    "mend_a_fitted_model": lambda ran: ran["gaps"]["mended"] < 0.05 < ran["gaps"]["yours"],
    "limit_flips": lambda ran: ran["rates"]["limited"] < 0.07 < 0.3 < ran["rates"]["plain"],
    "many_classes": lambda ran: ran["gaps"][0.05] < 0.06 < 0.4 < ran["gaps"][1],
    "texts": lambda ran: ran["gaps"]["taught"] < ran["gaps"]["plain"] / 2,
    "select_synthetic_rows": lambda ran: (
        ran["kept"]["income"].std() < 0.8 * ran["generated"]["income"].std()
    ),
    "egt_loss": lambda ran: ran["excess"]["equal"].max() < ran["excess"]["ordinary"].max() / 2,
}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_does_what_it_says(path):
    assert CLAIMS[path.stem](runpy.run_path(str(path)))
