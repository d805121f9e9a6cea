# The generator on images, the two classifiers that guide and judge it, and Figure 4.

CLASSIFIER = "models/{dataset}/by_{attribute}/{role}.safetensors"
GUIDE, JUDGE = expand(CLASSIFIER, attribute="group", role=["guide", "judge"], allow_missing=True)
GENERATOR = f"{PRIVATE}/by_group/finetune.safetensors"


rule judge:
    input:
        train=image_files("train", "{attribute}"),
    output:
        model=CLASSIFIER,
    log:
        "logs/judge/{dataset}/{attribute}/{role}.log",
    benchmark:
        "benchmarks/judge/{dataset}/{attribute}/{role}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    priority: 1  # the generator is the longest chain, and starts from the guide
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "generator.judge",
            "images.judge",
            role=lambda wildcards: wildcards.role,
            mirror=entry("images", "mirror"),
            hardware=hardware,
        ),
    shell:
        STEP


rule image_generator:
    input:
        train=image_files("train", "{attribute}"),
        guide=CLASSIFIER.replace("{role}", "guide"),
    output:
        model=f"{PRIVATE}/by_{{attribute}}/generator.safetensors",
    log:
        "logs/image_generator/{dataset}/{attribute}.log",
    benchmark:
        "benchmarks/image_generator/{dataset}/{attribute}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    priority: 2
    resources:
        **image_job(gpu=True),
    params:
        **step("generator.image_generator", "images.generator", hardware=hardware),
    shell:
        STEP


rule image_adversary:
    input:
        train=image_files("train", "{attribute}"),
        guide=CLASSIFIER.replace("{role}", "guide"),
        weights=rules.image_generator.output.model,
    output:
        model=f"{PRIVATE}/by_{{attribute}}/adversary.safetensors",
    log:
        "logs/image_adversary/{dataset}/{attribute}.log",
    benchmark:
        "benchmarks/image_adversary/{dataset}/{attribute}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    priority: 2
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "generator.image_generator",
            "images.generator",
            "images.adversary",
            label="image_adversary",
            hardware=hardware,
        ),
    shell:
        STEP


rule image_finetune:
    input:
        train=image_files("train", "{attribute}"),
        guide=CLASSIFIER.replace("{role}", "guide"),
        weights=rules.image_adversary.output.model,
    output:
        model=f"{PRIVATE}/by_{{attribute}}/finetune.safetensors",
    log:
        "logs/image_finetune/{dataset}/{attribute}.log",
    benchmark:
        "benchmarks/image_finetune/{dataset}/{attribute}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    priority: 2
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "generator.image_generator",
            "images.generator",
            "images.adversary",
            "images.finetune",
            label="image_finetune",
            hardware=hardware,
        ),
    shell:
        STEP


rule image_counterfactuals:
    input:
        part=image_files("{part}"),
        weights=GENERATOR,
    output:
        moved=image_files("{part}", moved=True)[2],
    log:
        "logs/image_counterfactuals/{dataset}/{part}.log",
    benchmark:
        "benchmarks/image_counterfactuals/{dataset}/{part}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    priority: 2
    resources:
        **image_job(gpu=True),
    params:
        **step("generator.image_counterfactuals", "images.generator", hardware=hardware),
    shell:
        STEP


rule image_quality:
    input:
        test=image_files("test", moved=True),
        judge=JUDGE,
    output:
        quality="data/{dataset}/quality.parquet",
    log:
        "logs/image_quality/{dataset}.log",
    benchmark:
        "benchmarks/image_quality/{dataset}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step("generator.image_quality", hardware=hardware),
    shell:
        STEP


rule faces:
    input:
        test=image_files("test", "{attribute}"),
        weights=rules.image_finetune.output.model,
    output:
        figure=[f"{PRIVATE}/by_{{attribute}}/figure-4.{kind}" for kind in ("pdf", "png")],
        html=f"{PRIVATE}/by_{{attribute}}/figure-4.html",
    log:
        "logs/faces/{dataset}/{attribute}.log",
    benchmark:
        "benchmarks/faces/{dataset}/{attribute}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **needs(mem_mb=4000, minutes=5),
    params:
        **step(
            "generator.faces",
            "images.generator",
            title=lambda wildcards: f"{title(wildcards)}, {attribute(wildcards)}",
        ),
    shell:
        STEP


def other_edits(name):
    """Figure 4 for the attributes under `also_edit`. Each needs a generator of its own."""
    images = P.datasets[name].images
    return expand(rules.faces.output, dataset=name, attribute=images.also_edit if images else [])
