# The lecture's examples, theorems and case study.

CASE = P.generative.dataset if P.generative.dataset in P.datasets else None


rule mixture:
    output:
        densities="training/generative-densities.parquet",
        fits="tables/generative-fits.csv",
        theory="tables/generative-theory.csv",
    log:
        "logs/mixture.log",
    group:
        "lecture"
    resources:
        **needs(mem_mb=2000, minutes=10),
    params:
        **step("lecture.mixture", PLAIN["generative"]),
    shell:
        STEP


use rule mixture as lecture with:
    input:
        densities=rules.mixture.output.densities,
        fits=rules.mixture.output.fits,
    output:
        fits_markdown="tables/generative-fits.md",
        impossibility_csv="tables/generative-impossibility.csv",
        fits_figure=figure_files("fits", "generative"),
        cost_figure=figure_files("cost", "generative"),
        impossibility_figure=figure_files("impossibility", "generative"),
    log:
        "logs/lecture.log",
    params:
        **step("lecture.lecture"),


use rule mixture as case_study with:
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
            "lecture.case_study", PLAIN["generative"] | {"title": CASE and SETTINGS[CASE]["title"]}
        ),
