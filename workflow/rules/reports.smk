# Provenance, and the notebooks as HTML.

NOTEBOOKS = {"results": "results", "training": "generator and teachers"}
WITH_LECTURE = "generative" not in P.skip


@cache
def with_frontier():
    """The tables whose report shows the frontier: it is a target now, or it was built before."""
    if IS_MAIN:
        asked = snakemake_internals.requested_targets(workflow)
        names = {*P.built, *asked} if "frontier" in asked else set()
        names |= {name for name in P.datasets if (RESULTS / f"frontier/{name}.csv").exists()}
        os.environ["FAIRTEACH_FRONTIER"] = " ".join(names & set(P.tables))
    return os.environ.get("FAIRTEACH_FRONTIER", "").split()


def trained_models(w):
    networks = every(STUDENT, method=[*IMAGE_METHODS, *ENSEMBLE_METHODS])(w) if on_images(w) else []
    phases = every(rules.generator.output, phase=PHASES)(w)
    return [*phases, *every(TEACHER, method=teachers_of(w))(w), *networks]


def results_code(w):
    """One hash for the code of the methods, and of the steps up to the tables."""
    methods = [name for name, method in P.methods_of(w.dataset).items() if method.estimator]
    return text_hash(fingerprints.results_hash(), *map(method_code, methods))


def page_of(w):
    """A page's data set and notebook."""
    return w.page.split("-") if w.page != "generative" else [CASE or "", w.page]


def notebook_file(w):
    return Path(workflow.basedir, "notebooks", f"{page_of(w)[1]}.ipynb")


def page_inputs(w):
    name, notebook = page_of(w)
    if notebook == "generative":
        return [*rules.lecture.output, *(rules.case_study.output if CASE else [])]
    files = [*rules.tables.output, *rules.figures.output, *rules.provenance.output]
    files += [rules.gather.output.counterfactuals, rules.dynamics.output.mixes]
    files += rules.analysis.output if P.datasets[name].images else [rules.quality.output.samples]
    if notebook == "results" and name in with_frontier():
        files += rules.frontier_tables.output
    return expand(files, dataset=name, run=P.seeds[0], ablation="")


def page_settings(w):
    name, notebook = page_of(w)
    if notebook == "generative":
        title = "Fairness in generative modelling"
        indexed = WITH_LECTURE
    else:
        title = f"{SETTINGS[name]['title']}: {NOTEBOOKS[notebook]}"
        indexed = name in P.built
    frontier = notebook == "results" and name in with_frontier()
    return {"dataset": name, "title": title, "indexed": indexed, "with_frontier": frontier}


def pages(*names):
    return [f"reports/{name}-{notebook}.html" for name in names for notebook in NOTEBOOKS]


def built_by_name():
    """Skipped data sets that have results. The index links to them, and does not run them."""
    skipped = [name for name in P.datasets if name not in P.built]
    return [name for name in skipped if (RESULTS / pages(name)[0]).exists()]


use rule gather as provenance with:
    input:
        data=summary,
        models=trained_models,
    output:
        provenance="provenance/{dataset}.json",
    log:
        "logs/{dataset}/provenance.log",
    params:
        **step("reports.record_provenance", lambda w: {"code": results_code(w)}),


use rule gather as notebook with:
    input:
        shown=page_inputs,
    output:
        html="reports/{page}.html",
    log:
        "logs/reports/{page}.log",
    wildcard_constraints:
        page=f"generative|({any_of(P.datasets)})-({any_of(NOTEBOOKS)})",
    params:
        **step(
            "reports.render_notebook",
            page_settings,
            watch=lambda w: fingerprints.notebook_hash(notebook_file(w)),
            extras=lambda w: {"notebook": str(notebook_file(w))},
        ),


use rule gather as index with:
    input:
        reports=pages(*P.built),
        lecture=["reports/generative.html"] if WITH_LECTURE else [],
    output:
        html="reports/index.html",
    log:
        "logs/reports/index.log",
    params:
        **step("reports.write_index", lambda w: {"datasets": P.built, "others": built_by_name()}),
