# From stored students to predictions, tables and figures.


def figure_files(name):
    return [f"figures/{{dataset}}-{name}.{kind}" for kind in ("pdf", "png")]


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
    group:
        "score"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("predict", seed=seed),
    shell:
        STEP


rule gather:
    input:
        train=each_seed(rules.split.output.train),
        validation=each_seed(rules.split.output.validation),
        test=each_seed(rules.split.output.test),
        by_seed=each_seed(rules.predict.output.predictions, rules.peers.output.predictions),
        quality=each_seed(rules.quality.output.quality),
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
        **step("gather", "seeds"),
    shell:
        STEP


rule dynamics:
    input:
        generator=each_seed(rules.generator.output.model),
        adversary=each_seed(rules.adversary.output.model),
        finetune=each_seed(rules.finetune.output.model),
        gft=each_seed(rules.gft.output.model),
        gft_tuned=each_seed(rules.gft_tuned.output.model),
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
        **step("dynamics", "seeds"),
    shell:
        STEP


rule tables:
    input:
        predictions=rules.gather.output.predictions,
        quality=rules.gather.output.counterfactuals,
    output:
        csv="tables/{dataset}.csv",
        markdown="tables/{dataset}.md",
        latex="tables/{dataset}.tex",
        seeds_csv="tables/{dataset}-seeds.csv",
        rates_csv="tables/{dataset}-rates.csv",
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
            "tables",
            "preset",
            "criterion",
            title=title,
            test_share=P.split.test,
            paper=entry("paper"),
        ),
    shell:
        STEP


rule figures:
    input:
        summary=rules.tables.output.csv,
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
        **step("figures", title=lambda wildcards: f"{title(wildcards)}, {P.preset} preset"),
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
        **step("metrics", datasets=P.built),
    shell:
        STEP
