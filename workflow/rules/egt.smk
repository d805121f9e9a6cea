# Equal treatment in generative models: one experiment, on a table, on images and on texts.

RUN = "private/egt/{egt}/{model}/{seed}"


def egt_step(name, watch=egt_jobs.models_hash, extras=egt_jobs.pretrained_models):
    def of_job(function):
        return function and (lambda w: or_stop(function, P, EGT[w.egt], HOME))

    return step(name, lambda w: EGT[w.egt].job(w), of_job(extras), of_job(watch))


def egt_part(w, part):
    plan = EGT[w.egt]
    if plan.target == "celeba_diffusion":
        return rows({"dataset": w.egt, "run": f"by_{plan.settings['group']}"}, part)
    return f"private/egt/{w.egt}/parts/{w.seed if plan.dataset else 0}/{part}.parquet"


def egt_runs(files):
    return lambda w: expand(files, egt=w.egt, model=EGT[w.egt].models, seed=EGT[w.egt].seeds)


rule egt_parts:
    input:
        raw=lambda w: raw_files(w.egt) if EGT[w.egt].dataset else [],
    output:
        parts=[f"private/egt/{{egt}}/parts/{{seed}}/{part}.parquet" for part in PARTS],
    log:
        "logs/egt/{egt}/parts-{seed}.log",
    localrule: True  # it fetches texts and models, and compute nodes often have no network
    params:
        **egt_step(
            lambda w: "egt.table" if EGT[w.egt].dataset else "egt.texts",
            egt_jobs.own_hash,
            egt_jobs.own_files,
        ),
    shell:
        STEP


rule egt_train:
    input:
        **{part: partial(egt_part, part=part) for part in PARTS[:2]},
    output:
        samples=f"{RUN}/samples.parquet",
        losses=f"{RUN}/losses.parquet",
    log:
        "logs/egt/{egt}/{model}/{seed}/train.log",
    threads: P.threads
    resources:
        **asks(lambda w: EGT[w.egt].request),
    params:
        **egt_step("egt.train"),
    shell:
        STEP


use rule egt_train as egt_audit with:
    input:
        **rules.egt_train.output,
        **{part: partial(egt_part, part=part) for part in ("train", "test")},
    output:
        audit="training/egt/{egt}/{model}/{seed}.parquet",
    log:
        "logs/egt/{egt}/{model}/{seed}/audit.log",
    resources:
        **asks(lambda w: replace(EGT[w.egt].request, gpu=0)),
    params:
        **egt_step("egt.audit"),


use rule gather as egt_report with:
    input:
        audits=egt_runs(rules.egt_audit.output),
        samples=egt_runs(rules.egt_train.output.samples),
    output:
        csv="tables/egt-{egt}.csv",
        summary_csv="tables/egt-{egt}-summary.csv",
        markdown="tables/egt-{egt}.md",
        figure=figure_files("{egt}", "egt"),
        html="reports/egt-{egt}.html",
        gallery="private/egt/{egt}/samples.html",
    log:
        "logs/egt/{egt}/report.log",
    params:
        **egt_step("egt.report", watch="", extras=None),
