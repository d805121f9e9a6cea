# The lecture's examples, theorems and case study.

CASE = P.generative.dataset if P.generative.dataset in P.datasets else None


def lecture_figure(name):
    return [f"figures/generative-{name}.{kind}" for kind in ("pdf", "png")]


rule mixture:
    output:
        densities="training/generative-densities.parquet",
        fits="tables/generative-fits.csv",
        theory="tables/generative-theory.csv",
    log:
        "logs/mixture.log",
    benchmark:
        "benchmarks/mixture.tsv"
    group:
        "lecture"
    resources:
        **needs(mem_mb=2000, minutes=10),
    params:
        **step("lecture.mixture", "generative.steps", "generative.weight"),
    shell:
        STEP


rule lecture:
    input:
        densities=rules.mixture.output.densities,
        fits=rules.mixture.output.fits,
    output:
        fits_markdown="tables/generative-fits.md",
        impossibility_csv="tables/generative-impossibility.csv",
        fits_figure=lecture_figure("fits"),
        cost_figure=lecture_figure("cost"),
        impossibility_figure=lecture_figure("impossibility"),
    log:
        "logs/lecture.log",
    benchmark:
        "benchmarks/lecture.tsv"
    group:
        "lecture"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("lecture.lecture"),
    shell:
        STEP


rule case_study:
    input:
        table=f"data/{CASE}/table.parquet",
    output:
        json="tables/generative-case.json",
        html="training/generative-case.html",
        figure=lecture_figure("case"),
    log:
        "logs/case_study.log",
    benchmark:
        "benchmarks/case_study.tsv"
    group:
        "lecture"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "lecture.case_study",
            "generative.score",
            "generative.threshold",
            title=CASE and (P.datasets[CASE].title or CASE),
        ),
    shell:
        STEP


LECTURE_NOTEBOOK = Path(workflow.basedir, "notebooks", "generative.ipynb")


rule generative:
    input:
        shown=[*rules.mixture.output, *rules.lecture.output],
        particular=rules.case_study.output if CASE else [],
        frontier=[],
    output:
        html="reports/generative.html",
    log:
        "logs/generative.log",
    benchmark:
        "benchmarks/generative.tsv"
    group:
        "lecture"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "report.notebook",
            label="generative",
            dataset=CASE or "",
            title="Fairness in generative modelling",
            indexed=WITH_LECTURE,
            watch=lambda wildcards: notebook_hash(LECTURE_NOTEBOOK),
            extras={"notebook": str(LECTURE_NOTEBOOK)},
        ),
    shell:
        STEP
