# The audit of our own generators, and fine-tuning for equalized generative treatment.
# Each variant goes on from the same phase b, and teaches the student of the tuned mix.

EGT_MODELS, EGT_DATA = "models/{dataset}/{seed}/egt", "data/{dataset}/{seed}/egt"
EGT_PRIVATE = f"{PRIVATE}/egt"


def with_egt(finetune):
    return finetune | {"egt": P.ablations.egt}


def variant(plain, egt):
    """An input function that picks the files of the variant in the wildcards."""
    return lambda wildcards: expand(egt if wildcards.variant == "egt" else plain, **wildcards)


def egt_files(part):
    return [*image_files(part), f"{EGT_PRIVATE}/counterfactuals/{part}.npy"]


rule ablation_finetune:
    input:
        train=rules.split.output.train,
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
            "generator",
            "generator",
            "adversary",
            label="ablation_finetune",
            finetune=with_egt(PLAIN["finetune"]),
            device=device,
            seed=seed,
        ),
    shell:
        STEP


rule ablation_counterfactuals:
    input:
        train=rules.split.output.train,
        validation=rules.split.output.validation,
        weights=rules.ablation_finetune.output.model,
    output:
        counterfactuals=f"{EGT_DATA}/counterfactuals.parquet",
    log:
        "logs/ablation_counterfactuals/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_counterfactuals/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "ablation"
    resources:
        **needs(mem_mb=2000, minutes=5),
    params:
        **step("counterfactuals", "generator", label="ablation_counterfactuals", seed=seed),
    shell:
        STEP


rule ablation_mix:
    input:
        train=rules.split.output.train,
        validation=rules.split.output.validation,
        counterfactuals=rules.ablation_counterfactuals.output.counterfactuals,
    output:
        model=f"{EGT_MODELS}/gft_tuned.safetensors",
    log:
        "logs/ablation_mix/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_mix/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "ablation"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("gft_tuned", "gft_tuned", label="ablation_mix", **tuning(sees_group=True)),
    shell:
        STEP


rule ablation_predict:
    input:
        test=rules.split.output.test,
        models=rules.ablation_mix.output,
    output:
        predictions=f"{EGT_DATA}/predictions.parquet",
    log:
        "logs/ablation_predict/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_predict/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "ablation"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("predict", label="ablation_predict", seed=seed),
    shell:
        STEP


rule ablation_treatment:
    input:
        train=rules.split.output.train,
        test=rules.split.output.test,
        weights=variant(rules.finetune.output.model, rules.ablation_finetune.output.model),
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
            "treatment",
            "generator",
            "ablations.max_samples",
            label="ablation_treatment",
            variant=lambda wildcards: wildcards.variant,
            seed=seed,
        ),
    shell:
        STEP


rule ablation_image_finetune:
    input:
        train=image_files("train"),
        guide=GUIDE,
        weights=f"{PRIVATE}/by_group/adversary.safetensors",
    output:
        model=f"{EGT_PRIVATE}/finetune.safetensors",
    log:
        "logs/ablation_image_finetune/{dataset}.log",
    benchmark:
        "benchmarks/ablation_image_finetune/{dataset}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "image_generator",
            "images.generator",
            "images.adversary",
            label="ablation_image_finetune",
            finetune=with_egt(PLAIN["images"]["finetune"]),
            hardware=hardware,
        ),
    shell:
        STEP


rule ablation_image_counterfactuals:
    input:
        part=image_files("{part}"),
        weights=rules.ablation_image_finetune.output.model,
    output:
        moved=egt_files("{part}")[2],
    log:
        "logs/ablation_image_counterfactuals/{dataset}/{part}.log",
    benchmark:
        "benchmarks/ablation_image_counterfactuals/{dataset}/{part}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "image_counterfactuals",
            "images.generator",
            label="ablation_image_counterfactuals",
            hardware=hardware,
        ),
    shell:
        STEP


rule ablation_features:
    input:
        train_images=egt_files("train"),
        validation_images=egt_files("validation"),
        guide=GUIDE,
    output:
        **{name: f"{EGT_PRIVATE}/features/{name}.parquet" for name in rules.features.output.keys()},
    log:
        "logs/ablation_features/{dataset}.log",
    benchmark:
        "benchmarks/ablation_features/{dataset}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step("features", "images.head_rows", label="ablation_features", hardware=hardware),
    shell:
        STEP


rule ablation_mix_on_head:
    input:
        **rules.ablation_features.output,
    output:
        model=f"{EGT_MODELS}/gft_tuned.safetensors",
    log:
        "logs/ablation_mix_on_head/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_mix_on_head/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **needs(mem_mb=2000, minutes=10),
    params:
        **step(
            "gft_tuned",
            "images.gft_tuned",
            label="ablation_mix_on_head",
            **tuning(sees_group=False),
        ),
    shell:
        STEP


rule ablation_student:
    input:
        train=egt_files("train"),
        teacher=rules.ablation_mix_on_head.output,
    output:
        model=f"{EGT_MODELS}/student.safetensors",
    log:
        "logs/ablation_student/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_student/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "student",
            "images.student",
            label="ablation_student",
            method="gft_tuned",
            criterion=criterion,
            mirror=entry("images", "mirror"),
            hardware=hardware,
            seed=seed,
        ),
    shell:
        STEP


rule ablation_image_predict:
    input:
        validation=image_files("validation"),
        test=image_files("test"),
        models=rules.ablation_student.output,
    output:
        predictions=f"{EGT_DATA}/predictions.parquet",
    log:
        "logs/ablation_image_predict/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/ablation_image_predict/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "image_predict",
            label="ablation_image_predict",
            criterion=criterion,
            hardware=hardware,
            seed=seed,
        ),
    shell:
        STEP


rule ablation_image_treatment:
    input:
        test=variant(image_files("test", moved=True), egt_files("test")),
        judge=JUDGE,
    output:
        treatment="data/{dataset}/{variant}/treatment.parquet",
    log:
        "logs/ablation_image_treatment/{dataset}/{variant}.log",
    benchmark:
        "benchmarks/ablation_image_treatment/{dataset}/{variant}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "image_treatment",
            "ablations.max_samples",
            label="ablation_image_treatment",
            variant=lambda wildcards: wildcards.variant,
            hardware=hardware,
        ),
    shell:
        STEP


rule ablation_tables:
    input:
        treatments=every(
            rules.ablation_treatment.output.treatment, images=rules.ablation_image_treatment.output
        ),
        plain=rules.gather.output.predictions,
        egt=every(rules.ablation_predict.output.predictions),
        about=rules.tables.output.about,
    output:
        treatment_csv="tables/{dataset}-treatment.csv",
        treatment_markdown="tables/{dataset}-treatment.md",
        csv="tables/{dataset}-ablations.csv",
        markdown="tables/{dataset}-ablations.md",
    log:
        "logs/ablation_tables/{dataset}.log",
    benchmark:
        "benchmarks/ablation_tables/{dataset}.tsv"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "ablation",
            label="ablation_tables",
            mode=P.ablations.egt,
            criterion=criterion,
            test_share=P.split.test,
        ),
    shell:
        STEP


def extras_at_hand():
    """What was built by name and is not part of `all`."""
    files = [*expand(rules.ablation_tables.output, dataset=P.built), *rules.generative.output]
    return [file for file in files if (RESULTS / file).exists()]
