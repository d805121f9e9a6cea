# The three phases of §4.3, the counterfactuals, and their quality.


rule generator:
    input:
        known=rules.split.output.known,
    output:
        model="models/{dataset}/{seed}/generator.safetensors",
    log:
        "logs/generator/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/generator/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=30, gpu=True),
    params:
        **step("generator.generator", "generator", device=device, seed=seed),
    shell:
        STEP


rule adversary:
    input:
        known=rules.split.output.known,
        weights=rules.generator.output.model,
    output:
        model="models/{dataset}/{seed}/adversary.safetensors",
    log:
        "logs/adversary/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/adversary/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=10, gpu=True),
    params:
        **step("generator.generator", "generator", "adversary", label="adversary", device=device, seed=seed),
    shell:
        STEP


rule finetune:
    input:
        known=rules.split.output.known,
        weights=rules.adversary.output.model,
    output:
        model="models/{dataset}/{seed}/finetune.safetensors",
    log:
        "logs/finetune/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/finetune/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=30, gpu=True),
    params:
        **step(
            "generator.generator",
            "generator",
            "adversary",
            "finetune",
            label="finetune",
            device=device,
            seed=seed,
        ),
    shell:
        STEP


rule counterfactuals:
    input:
        known=rules.split.output.known,
        weights=rules.finetune.output.model,
    output:
        counterfactuals="data/{dataset}/{seed}/counterfactuals.parquet",
    log:
        "logs/counterfactuals/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/counterfactuals/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "mixes"
    resources:
        **needs(mem_mb=2000, minutes=5),
    params:
        **step("generator.counterfactuals", "generator", seed=seed),
    shell:
        STEP


rule quality:
    input:
        known=rules.split.output.known,
        test=rules.split.output.test,
        weights=rules.finetune.output.model,
    output:
        quality="data/{dataset}/{seed}/quality.parquet",
        samples="data/{dataset}/{seed}/examples.parquet",
    log:
        "logs/quality/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/quality/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "score"
    resources:
        **needs(mem_mb=2000, minutes=5),
    params:
        **step("generator.quality", "generator", seed=seed),
    shell:
        STEP
