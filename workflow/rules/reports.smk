# Provenance, and the notebooks as HTML.

NOTEBOOKS = {"results": "results", "training": "generator and teachers"}


def notebook_file(wildcards):
    return Path(workflow.basedir, "notebooks", f"{wildcards.notebook}.ipynb")


def resolved_params(wildcards):
    """The settings that this data set's results depend on."""
    others = {"results", "skip", "checkpoint_seconds", "download_folder", "datasets"}
    dataset = PLAIN["datasets"][wildcards.dataset]
    return {key: PLAIN[key] for key in PLAIN if key not in others} | {"dataset": dataset}


def results_code(wildcards):
    """One hash for the code of every step that computes a result."""
    steps = {made_by.params.get("step") for made_by in workflow.rules}
    return text_hash(*map(step_hash, sorted(steps - {None, "notebook", "index"})))


rule provenance:
    input:
        data=rules.preprocess.output.summary,
        models=[*rules.dynamics.input, *each_seed(rules.fixed_mixes.output.model)],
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
        **step("provenance", title=title, params=resolved_params, code=results_code),
    shell:
        STEP


rule notebook:
    input:
        shown=[
            *rules.tables.output,
            *rules.figures.output,
            rules.gather.output.counterfactuals,
            rules.dynamics.output.mixes,
            rules.provenance.output.provenance,
            each_seed(rules.quality.output.samples)[0],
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
            "notebook",
            dataset=lambda w: w.dataset,
            title=lambda w: f"{title(w)}: {NOTEBOOKS[w.notebook]}",
            watch=lambda w: notebook_hash(notebook_file(w)),
            extras=lambda w: {"notebook": str(notebook_file(w))},
        ),
    shell:
        STEP


rule index:
    input:
        reports=expand(rules.notebook.output.html, dataset=P.built, notebook=NOTEBOOKS),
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
        **step("index", datasets=P.built),
    shell:
        STEP
