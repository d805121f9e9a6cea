# Equal treatment in generative models: one experiment, on a table, on images and on texts.

RUN = "private/egt/{egt}/{model}/{seed}"


def egt_step(name, watch=jobs.models_hash, extras=jobs.pretrained_models):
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


def is_table(w):
    return EGT[w.egt].target == "diffusion"


# An experiment may choose its own group and features, so it does not share the data set's table.
use rule preprocess as egt_preprocess with:
    input:
        raw=lambda w: raw_files(w.egt),
    output:
        table="private/egt/{egt}/table.parquet",
        summary="private/egt/{egt}/summary.json",
    log:
        "logs/egt/{egt}/preprocess.log",
    params:
        **step("data.preprocess", lambda w: EGT[w.egt].settings, **USERS_SOURCE),


rule egt_parts:
    input:
        unpack(lambda w: {"table": f"private/egt/{w.egt}/table.parquet"} if is_table(w) else {}),
    output:
        parts=[f"private/egt/{{egt}}/parts/{{seed}}/{part}.parquet" for part in PARTS],
    log:
        "logs/egt/{egt}/parts-{seed}.log",
    localrule: True  # it fetches texts and models, and compute nodes often have no network
    params:
        **egt_step(
            lambda w: "data.split_samples" if is_table(w) else "data.split_texts",
            jobs.texts_hash,
            jobs.text_files,
        ),
    shell:
        STEP


rule egt_train:
    input:
        **{part: partial(egt_part, part=part) for part in PARTS[:2]},
    output:
        drawn=f"{RUN}/drawn.parquet",
        losses=f"{RUN}/losses.parquet",
        weights=f"{RUN}/weights.safetensors",
    log:
        "logs/egt/{egt}/{model}/{seed}/train.log",
    threads: P.threads
    resources:
        **asks(lambda w: EGT[w.egt].request),
    params:
        **egt_step("egt.train_and_sample"),
    shell:
        STEP


use rule egt_train as egt_pools with:
    input:
        **{part: partial(egt_part, part=part) for part in PARTS[:2]},
        weights=rules.egt_train.output.weights,
    output:
        pools=f"{RUN}/pools.parquet",
    log:
        "logs/egt/{egt}/{model}/{seed}/pools.log",
    params:
        **egt_step("egt.draw_pools"),


use rule egt_train as egt_select with:
    input:
        pools=rules.egt_pools.output.pools,
        drawn=rules.egt_train.output.drawn,
        train=partial(egt_part, part="train"),
    output:
        samples=f"{RUN}/samples.parquet",
    log:
        "logs/egt/{egt}/{model}/{seed}/select.log",
    resources:
        **asks(lambda w: replace(EGT[w.egt].request, gpu=0)),
    params:
        **egt_step("egt.select_from_pools", watch="", extras=None),


use rule egt_train as egt_audit with:
    input:
        unpack(lambda w: backbone("judge") if EGT[w.egt].target == "celeba_diffusion" else {}),
        **{part: partial(egt_part, part=part) for part in ("train", "test")},
        samples=rules.egt_select.output.samples,
        losses=rules.egt_train.output.losses,
    output:
        audit="training/egt/{egt}/{model}/{seed}.parquet",
    log:
        "logs/egt/{egt}/{model}/{seed}/audit.log",
    resources:
        **asks(lambda w: replace(EGT[w.egt].request, gpu=0)),
    params:
        **egt_step("egt.audit_methods"),


use rule gather as egt_report with:
    input:
        audits=egt_runs(rules.egt_audit.output),
        samples=egt_runs(rules.egt_select.output.samples),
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
        **egt_step("lecture.report_experiment", watch="", extras=None),
