# What each part buys, and the audit of our own generators for equalized generative treatment.

EGT_MODELS, EGT_DATA = "models/{dataset}/{seed}/egt", "data/{dataset}/{seed}/egt"


def with_egt(finetune):
    return finetune | {"egt": P.ablations.egt}


def variant(plain, egt):
    """An input function that picks the files of the variant in the wildcards."""
    return lambda wildcards: expand(egt if wildcards.variant == "egt" else plain, **wildcards)


def changed_generator(wildcards):
    """As published, the generator has none of our additions."""
    ours = PLAIN["generator"]
    if wildcards.change != "published":
        return ours
    weights = ours["weights"] | {"categorical": 1.0, "mmd": 0.0, "proximity": 0.0}
    return ours | {"weights": weights, "additions": dict.fromkeys(ours["additions"], False)}


def changed_weights(wildcards):
    stored = {"no_finetuning": rules.generator.output, "egt": rules.ablation_finetune.output}
    return expand(stored.get(wildcards.change, []), **wildcards)


rule ablation_finetune:
    input:
        known=rules.split.output.known,
        weights=rules.adversary.output.model,
    output:
        model=f"{EGT_MODELS}/finetune.safetensors",
    log:
        "logs/ablation_finetune/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_finetune/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=30, gpu=True),
    params:
        **step(
            "generator.generator",
            "generator",
            "adversary",
            label="ablation_finetune",
            finetune=with_egt(PLAIN["finetune"]),
            device=device,
            seed=seed,
        ),
    shell:
        STEP


rule ablation_generator:
    input:
        known=rules.split.output.known,
        test=rules.split.output.test,
        weights=changed_weights,
    output:
        predictions="data/{dataset}/{seed}/{change}/predictions.parquet",
        quality="data/{dataset}/{seed}/{change}/quality.parquet",
    log:
        "logs/ablation_generator/{dataset}/{seed}/{change}.log",
    benchmark:
        "benchmarks/ablation_generator/{dataset}/{seed}/{change}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=60),
    params:
        **step(
            "teaching.ablate_generator",
            "adversary",
            "finetune",
            "gft_tuned",
            label="ablation_generator",
            generator=changed_generator,
            change=lambda wildcards: wildcards.change,
            **TUNING,
        ),
    shell:
        STEP


rule ablation_search:
    input:
        known=rules.split.output.known,
        counterfactuals=rules.counterfactuals.output.counterfactuals,
        test=rules.split.output.test,
    output:
        predictions="data/{dataset}/{seed}/other_searches.parquet",
    log:
        "logs/ablation_search/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_search/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=1000, minutes=10),
    params:
        **step("teaching.ablate_search", "gft_tuned", label="ablation_search", **TUNING),
    shell:
        STEP


rule ablation_treatment:
    input:
        known=rules.split.output.known,
        test=rules.split.output.test,
        weights=lambda wildcards: variant(rules.finetune.output, rules.ablation_finetune.output)(
            wildcards
        )[0],
    output:
        treatment="data/{dataset}/{seed}/{variant}/treatment.parquet",
    log:
        "logs/ablation_treatment/{dataset}/{seed}/{variant}.log",
    benchmark:
        "benchmarks/ablation_treatment/{dataset}/{seed}/{variant}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=10),
    params:
        **step(
            "generator.treatment",
            "generator",
            "ablations.max_samples",
            label="ablation_treatment",
            variant=lambda wildcards: wildcards.variant,
            seed=seed,
        ),
    shell:
        STEP


include: "image_ablations.smk"


rule ablation_tables:
    input:
        predictions=every(
            rules.ablation_generator.output.predictions, rules.ablation_search.output.predictions
        ),
        quality=every(rules.ablation_generator.output.quality),
        plain=rules.gather.output.predictions,
        plain_quality=rules.gather.output.counterfactuals,
        about=rules.tables.output.about,
    output:
        csv="tables/{dataset}-ablations.csv",
        markdown="tables/{dataset}-ablations.md",
    log:
        "logs/ablation_tables/{dataset}.log",
    benchmark:
        "benchmarks/ablation_tables/{dataset}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("report.ablation_tables", goal=goal, test_share=P.split.test),
    shell:
        STEP


rule ablation_egt_tables:
    input:
        treatments=every(
            rules.ablation_treatment.output.treatment, images=rules.ablation_image_treatment.output
        ),
        plain=rules.gather.output.predictions,
        egt=every(f"{EGT_DATA}/predictions.parquet"),
        about=rules.tables.output.about,
    output:
        treatment_csv="tables/{dataset}-treatment.csv",
        treatment_markdown="tables/{dataset}-treatment.md",
        csv="tables/{dataset}-egt.csv",
        markdown="tables/{dataset}-egt.md",
    log:
        "logs/ablation_egt_tables/{dataset}.log",
    benchmark:
        "benchmarks/ablation_egt_tables/{dataset}.tsv"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "report.egt_tables",
            label="ablation_egt_tables",
            mode=P.ablations.egt,
            goal=goal,
            test_share=P.split.test,
        ),
    shell:
        STEP


def ablation_files(name):
    parts = rules.ablation_tables.output if P.datasets[name].layout else []
    return expand([*parts, *rules.ablation_egt_tables.output], dataset=name)


def extras_at_hand():
    """What was built by name and is not part of `all`."""
    files = [*(file for name in P.built for file in ablation_files(name)), *rules.generative.output]
    return [file for file in files if (RESULTS / file).exists()]
