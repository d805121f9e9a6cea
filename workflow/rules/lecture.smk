# The lecture's examples, theorems and case study.

CASE = P.generative.dataset if P.generative.dataset in P.datasets else None


rule lecture:
    output:
        fits="tables/generative-fits.csv",
        fits_markdown="tables/generative-fits.md",
        theory="tables/generative-theory.csv",
        impossibility_csv="tables/generative-impossibility.csv",
        fits_figure=figure_files("fits", "generative"),
        cost_figure=figure_files("cost", "generative"),
        impossibility_figure=figure_files("impossibility", "generative"),
    log:
        "logs/lecture.log",
    group:
        "lecture"
    resources:
        **needs(mem_mb=2000, minutes=10),
    params:
        **step("lecture.work_examples", PLAIN["generative"]),
    shell:
        STEP


use rule lecture as case_study with:
    input:
        table=f"data/{CASE}/table.parquet",
    output:
        json="tables/generative-case.json",
        html="training/generative-case.html",
        figure=figure_files("case", "generative"),
    log:
        "logs/case_study.log",
    params:
        **step(
            "lecture.study_case", PLAIN["generative"] | {"title": CASE and SETTINGS[CASE]["title"]}
        ),
