# Error against gap over a range of tolerances. The peers' points come from methods.smk.


rule frontier_mixes:
    input:
        known=rules.split.output.known,
        counterfactuals=rules.counterfactuals.output.counterfactuals,
        test=rules.split.output.test,
    output:
        predictions="data/{dataset}/{seed}/frontier.parquet",
    log:
        "logs/frontier_mixes/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/frontier_mixes/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=30),
    params:
        **step(
            "teaching.frontier",
            "frontier.students",
            "frontier.tolerances",
            "gft_tuned",
            "refits",
            "logistic.l2",
            label="frontier_mixes",
            goal=lambda wildcards: goal(wildcards) | {"max_gap": 0},
            seed=seed,
        ),
    shell:
        STEP


rule frontier_tables:
    input:
        predictions=lambda wildcards: [
            *every(rules.frontier_mixes.output.predictions)(wildcards),
            *method_predictions("frontier")(wildcards),
        ],
        summary=rules.tables.output.csv,
        about=rules.tables.output.about,
    output:
        csv="frontier/{dataset}.csv",
        points_markdown="tables/{dataset}-frontier-points.md",
        verdicts_csv="tables/{dataset}-frontier.csv",
        verdicts_markdown="tables/{dataset}-frontier.md",
        figure=figure_files("frontier"),
    log:
        "logs/frontier_tables/{dataset}.log",
    benchmark:
        "benchmarks/frontier_tables/{dataset}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("report.frontier_tables", goal=goal, test_share=P.split.test),
    shell:
        STEP


def asked_for_frontier():
    """The data sets whose report shows the frontier: it is a target now, or it was built before."""
    tables = [name for name in P.datasets if P.datasets[name].layout]
    if workflow.is_main_process:
        os.environ["FAIRTEACH_FRONTIER"] = " ".join(
            name
            for name in tables
            if (RESULTS / f"frontier/{name}.csv").exists()
            or ("frontier" in sys.argv and (name in P.built or name in sys.argv))
        )
    return os.environ["FAIRTEACH_FRONTIER"].split()


WITH_FRONTIER = asked_for_frontier()


def frontier_files(name):
    return expand(rules.frontier_tables.output, dataset=name) if name in WITH_FRONTIER else []
