import re
import zlib

import pandas as pd
import pytest
from project import jobs
from ruamel.yaml import YAML

from fairteach.pipeline.project import ROOT

pytestmark = pytest.mark.long


def test_the_example_of_the_docs_and_a_file_join_the_table_and_the_frontier(project):
    page = (ROOT / "docs/methods.md").read_text()
    source, entry = (
        re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "yaml")
    )
    assert len((source + entry).splitlines()) < 20
    (project.folder / "my_method.py").write_text(source)
    truth = project.predictions().query("method == 'real'")[::-1]
    oracle = truth[["seed", "row"]].assign(prediction=truth["label"])
    oracle.to_csv(file := project.folder / "data/oracle-simulated.csv", index=False)
    project.set(
        methods__shifted=YAML().load(entry)["methods"]["shifted"],
        methods__oracle={"predictions": "data/oracle-{dataset}.csv", "title": "<b>50% & more_"},
        methods__reductions__frontier=False,
        frontier__students=["logistic", "logistic_without_group"],
    )
    ran = jobs(project.run("snakemake", "frontier", "all"))
    assert not {"generator", "gft", "mix_students"} & set(ran)

    table = pd.read_csv(project.results / "tables/simulated.csv", index_col="method")
    assert table["error"]["oracle"] == 0
    assert table["gap"]["shifted"] < table["gap"]["real"]
    runs = pd.read_csv(project.results / "frontier/simulated.csv")
    assert list(runs)[:6] == ["method", "student", "tolerance", "seed", "error", "gap"]
    points = runs.groupby("method").size()
    assert points[["gft_tuned", "shifted", "oracle"]].tolist() == [4, 4, 1]
    hidden = (
        runs.query("student == 'logistic_without_group'").groupby("method")["needs_group"].any()
    )
    assert set(hidden.index[hidden]) == {
        "shifted",
        *(f"relaxed_thresholds{aid}" for aid in ("", "_cautious", "_smoothed")),
    }
    report = (project.results / "reports/simulated-results.html").read_text()
    assert report.count("<img") == 2
    assert "&lt;b&gt;50% &amp; more_" in report
    assert r"50\% \& more\_" in (project.results / "tables/simulated.tex").read_text()

    project.edit("my_method.py", "import numpy", "# A comment.\nimport numpy")
    assert project.planned() == {}
    project.edit("my_method.py", "< 0.5", "< 0.6")
    planned = project.planned()
    assert planned["method"] == 2  # its own line in the table, and its curve
    assert not {"frontier_mixes", "predict"} & set(planned)

    oracle[1:].to_csv(file, index=False)
    output = project.run("snakemake", "data/simulated/0/methods/oracle.parquet", fails=True)
    assert "must have each of the 750 test rows once" in output


def test_a_new_fixed_mix_is_one_function_and_one_line(project):
    """As CONTRIBUTING.md has it."""
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.S)
    function, line = [example for example in examples if "quarter" in example]
    project.edit("src/fairteach/baselines/fixed_mixes.py", "def real(", f"{function}\n\ndef real(")
    project.edit("src/fairteach/baselines/registry.py", '    "gft": ', f'{line}    "gft": ')
    project.edit(  # so that the legend can be read
        "src/fairteach/pipeline/paper/figures.py",
        "STYLE = {",
        'STYLE = {"pdf.use14corefonts": True,',
    )
    project.run("snakemake", "reports/simulated-results.html")
    for name in ("simulated.md", "simulated-claims.md"):
        assert "Quarter" in (project.results / "tables" / name).read_text()
    figure = (project.results / "figures/simulated-tradeoff.pdf").read_bytes()
    drawn = b"".join(map(zlib.decompress, re.findall(rb"(?s)stream\n(x.*?)\nendstream", figure)))
    assert b"Quar" in drawn
    report = (project.results / "reports/simulated-results.html").read_text()
    assert "From one counterfactual in four." in report
