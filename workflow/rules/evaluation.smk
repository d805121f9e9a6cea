# From stored students to predictions, tables and figures.


def paper(wildcards):
    """The paper's gaps are those of equalized odds."""
    return entry("paper")(wildcards) if P.criterion == "equalized_odds" else {}


def method_titles(wildcards):
    methods = P.methods_of(wildcards.dataset)
    return {name: method.title or TITLES.get(name, name) for name, method in methods.items()}


def image_sizes(wildcards):
    if P.datasets[wildcards.dataset].images:
        student = {"network": P.images.student.network, "epochs": P.images.student.epochs}
        return {"side": P.images.side, "route": P.images.route, **student}


rule predict:
    input:
        test=rules.split.output.test,
        models=[
            rules.fixed_mixes.output.model,
            rules.gft.output.model,
            rules.gft_tuned.output.model,
        ],
    output:
        predictions="data/{dataset}/{seed}/predictions.parquet",
    log:
        "logs/predict/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/predict/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "score"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("teaching.predict", seed=seed),
    shell:
        STEP


rule gather:
    input:
        **{part: every(rules.split.output[part], images=image_files(part)[:1]) for part in PARTS},
        by_seed=lambda wildcards: [
            *every(rules.predict.output.predictions)(wildcards),
            *method_predictions("methods")(wildcards),
        ],
        quality=every(rules.quality.output.quality, images=rules.image_quality.output),
    output:
        splits="splits/{dataset}.parquet",
        predictions="predictions/{dataset}.parquet",
        counterfactuals="counterfactuals/{dataset}.csv",
    log:
        "logs/gather/{dataset}.log",
    benchmark:
        "benchmarks/gather/{dataset}.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("report.gather", seeds=seeds),
    shell:
        STEP


rule dynamics:
    input:
        generator=every(rules.generator.output.model, images=rules.image_generator.output),
        adversary=every(rules.adversary.output.model, images=rules.image_adversary.output),
        finetune=every(rules.finetune.output.model, images=rules.image_finetune.output),
        gft=every(rules.gft.output.model),
        gft_tuned=every(rules.gft_tuned.output.model),
    output:
        losses="training/{dataset}/losses.parquet",
        episodes="training/{dataset}/episodes.parquet",
        choices="training/{dataset}/choices.parquet",
        mixes="training/{dataset}/mixes.parquet",
    log:
        "logs/dynamics/{dataset}.log",
    benchmark:
        "benchmarks/dynamics/{dataset}.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("report.dynamics", seeds=seeds),
    shell:
        STEP


rule tables:
    input:
        predictions=rules.gather.output.predictions,
        quality=rules.gather.output.counterfactuals,
        data=rules.preprocess.output.summary,
        tuned=every(rules.gft_tuned.output.model),
    output:
        about="tables/{dataset}-about.json",
        csv="tables/{dataset}.csv",
        markdown="tables/{dataset}.md",
        latex="tables/{dataset}.tex",
        seeds_csv="tables/{dataset}-seeds.csv",
        rates_csv="tables/{dataset}-rates.csv",
        rates_markdown="tables/{dataset}-rates.md",
        claims_csv="tables/{dataset}-claims.csv",
        claims_markdown="tables/{dataset}-claims.md",
        generator_markdown="tables/{dataset}-generator.md",
    log:
        "logs/tables/{dataset}.log",
    benchmark:
        "benchmarks/tables/{dataset}.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "report.tables",
            "preset",
            criterion=criterion,
            objective=entry("objective"),
            title=title,
            titles=method_titles,
            test_share=P.split.test,
            paper=paper,
            images=image_sizes,
        ),
    shell:
        STEP


rule figures:
    input:
        summary=rules.tables.output.csv,
        about=rules.tables.output.about,
        episodes=rules.dynamics.output.episodes,
        choices=rules.dynamics.output.choices,
        losses=rules.dynamics.output.losses,
    output:
        tradeoff_figure=figure_files("tradeoff"),
        reward_figure=figure_files("reward"),
        choices_figure=figure_files("choices"),
        losses_figure=figure_files("losses"),
    log:
        "logs/figures/{dataset}.log",
    benchmark:
        "benchmarks/figures/{dataset}.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("report.figures"),
    shell:
        STEP


rule metrics:
    input:
        summaries=expand(rules.tables.output.csv, dataset=P.built),
        episodes=expand(rules.dynamics.output.episodes, dataset=P.built),
    output:
        metrics="metrics.json",
        rewards="training/rewards.csv",
    log:
        "logs/metrics.log",
    benchmark:
        "benchmarks/metrics.tsv"
    group:
        "report"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("report.metrics", datasets=P.built),
    shell:
        STEP
