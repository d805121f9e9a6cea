# Provenance, and the notebooks as HTML.


def notebook_file(wildcards):
    kind = "image_" if P.datasets[wildcards.dataset].images else ""
    return Path(workflow.basedir, "notebooks", f"{kind}{wildcards.notebook}.ipynb")


def resolved_params(wildcards):
    """The settings that this data set's results depend on."""
    others = {
        "results",
        "skip",
        "checkpoint_seconds",
        "warm_start",
        "download_folder",
        "datasets",
        "images",
    }
    dataset = PLAIN["datasets"][wildcards.dataset]
    params = PLAIN | PLAIN["images"] if dataset["images"] else PLAIN
    others |= {"mem_mb", "minutes", "generative", "ablations", "frontier", "refits"}
    params = params | {"methods": {m: PLAIN["methods"][m] for m in P.methods_of(wildcards.dataset)}}
    return {key: params[key] for key in params if key not in others} | {"dataset": dataset}


def results_code(wildcards):
    """One hash for the code of every step that computes one of this data set's results."""
    steps = {made_by.params.get("step") for made_by in rules_of(wildcards.dataset)}
    methods = [name for name, m in P.methods_of(wildcards.dataset).items() if m.estimator]
    ours = map(step_hash, sorted(steps - {"report.notebook", "generator.faces"}))
    return text_hash(*ours, *map(method_code, methods))


def trained_models(wildcards):
    return [path for path in dataset_files(wildcards.dataset) if path.endswith(".safetensors")]


def built_by_name(wildcards=None):
    """Skipped data sets that have results. The index links to them, and does not run them."""
    names = [name for name in P.datasets if name not in P.built]
    return [name for name in names if (RESULTS / f"reports/{name}-results.html").exists()]


rule provenance:
    input:
        data=rules.preprocess.output.summary,
        models=trained_models,
    output:
        provenance="provenance/{dataset}.json",
    log:
        "logs/provenance/{dataset}.log",
    benchmark:
        "benchmarks/provenance/{dataset}.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("report.provenance", title=title, params=resolved_params, code=results_code),
    shell:
        STEP


rule notebook:
    input:
        particular=every(rules.quality.output.samples, images=rules.analysis.output),
        frontier=lambda w: frontier_files(w.dataset) if w.notebook == "results" else [],
        shown=[
            *rules.tables.output,
            *rules.figures.output,
            rules.gather.output.counterfactuals,
            rules.dynamics.output.mixes,
            rules.provenance.output.provenance,
        ],
    output:
        html="reports/{dataset}-{notebook}.html",
    log:
        "logs/notebook/{dataset}/{notebook}.log",
    benchmark:
        "benchmarks/notebook/{dataset}/{notebook}.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "report.notebook",
            dataset=lambda w: w.dataset,
            title=lambda w: f"{title(w)}: {NOTEBOOKS[w.notebook]}",
            indexed=lambda w: w.dataset in P.built,
            watch=lambda w: notebook_hash(notebook_file(w)),
            extras=lambda w: {"notebook": str(notebook_file(w))},
        ),
    shell:
        STEP


rule index:
    input:
        reports=expand(rules.notebook.output.html, dataset=P.built, notebook=NOTEBOOKS),
        lecture=["reports/generative.html"] * WITH_LECTURE,
    output:
        html="reports/index.html",
    log:
        "logs/index.log",
    benchmark:
        "benchmarks/index.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("report.index", datasets=P.built, others=built_by_name),
    shell:
        STEP
