# Fine-tuning for equalized generative treatment, on images.

EGT_PRIVATE = f"{PRIVATE}/egt"


def egt_files(part):
    return [*image_files(part), f"{EGT_PRIVATE}/counterfactuals/{part}.npy"]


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
            "generator.image_generator",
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
            "generator.image_counterfactuals",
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
        **step("teaching.features", "images.head_rows", label="ablation_features", hardware=hardware),
    shell:
        STEP


rule ablation_mix_on_head:
    input:
        known=[rules.ablation_features.output.train, rules.ablation_features.output.validation],
        counterfactuals=rules.ablation_features.output.counterfactuals,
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
            "teaching.gft_tuned",
            "images.gft_tuned",
            label="ablation_mix_on_head",
            method="gft_tuned",
            **TUNING,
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
            "teaching.student",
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
            "teaching.image_predict",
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
            "generator.image_treatment",
            "ablations.max_samples",
            label="ablation_image_treatment",
            variant=lambda wildcards: wildcards.variant,
            hardware=hardware,
        ),
    shell:
        STEP
