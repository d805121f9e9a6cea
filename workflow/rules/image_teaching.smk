# The teachers on images, one network for each method and seed, and Figures 2, 3 and 6.

TEACHER = "models/{dataset}/{seed}/{method}.safetensors"
STUDENT = "models/{dataset}/{seed}/students/{method}.safetensors"
TAUGHT = ("gft", "gft_tuned", "reweighing_tuned")
ONLY_REAL = ("real", "reweighing", "reweighing_tuned")


rule features:
    input:
        train_images=image_files("train", moved=True),
        validation_images=image_files("validation", moved=True),
        guide=GUIDE,
    output:
        train=f"{PRIVATE}/features/train.parquet",
        validation=f"{PRIVATE}/features/validation.parquet",
        counterfactuals=f"{PRIVATE}/features/counterfactuals.parquet",
    log:
        "logs/features/{dataset}.log",
    benchmark:
        "benchmarks/features/{dataset}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    priority: 2
    resources:
        **image_job(gpu=True),
    params:
        **step("teaching.features", "images.head_rows", hardware=hardware),
    shell:
        STEP


rule gft_on_head:
    input:
        train=rules.features.output.train,
        validation=rules.features.output.validation,
        counterfactuals=rules.features.output.counterfactuals,
    output:
        model="models/{dataset}/{seed}/gft.safetensors",
    log:
        "logs/gft_on_head/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/gft_on_head/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=IMAGES if P.images.route == "fast" else any_of([]),
    priority: 1
    resources:
        **needs(mem_mb=2000, minutes=60),
    params:
        **step(
            "teaching.gft",
            "images.gft",
            label="gft_on_head",
            criterion=criterion,
            sees_group=False,
            seed=seed,
        ),
    shell:
        STEP


rule gft_on_network:
    input:
        train=image_files("train", moved=True),
        validation=image_files("validation"),
    output:
        model="models/{dataset}/{seed}/gft.safetensors",
    log:
        "logs/gft_on_network/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/gft_on_network/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=IMAGES if P.images.route == "full" else any_of([]),
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "teaching.gft_network",
            "images.gft",
            "images.student",
            label="gft_on_network",
            criterion=criterion,
            mirror=entry("images", "mirror"),
            hardware=hardware,
            seed=seed,
        ),
    shell:
        STEP


rule mix_on_head:
    input:
        known=[rules.features.output.train, rules.features.output.validation],
        counterfactuals=rules.features.output.counterfactuals,
    output:
        model=TEACHER,
    log:
        "logs/mix_on_head/{dataset}/{seed}/{method}.log",
    benchmark:
        "benchmarks/mix_on_head/{dataset}/{seed}/{method}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
        method=any_of(TAUGHT[1:]),
    priority: 1
    resources:
        **needs(mem_mb=2000, minutes=10),
    params:
        **step(
            "teaching.gft_tuned",
            "images.gft_tuned",
            label="mix_on_head",
            method=lambda wildcards: wildcards.method,
            **TUNING,
        ),
    shell:
        STEP


rule student:
    input:
        train=lambda w: expand(
            image_files("train", moved=w.method not in ONLY_REAL), dataset=w.dataset
        ),
        teacher=lambda w: [TEACHER.format(**w)] if w.method in TAUGHT else [],
    output:
        model=STUDENT,
    log:
        "logs/student/{dataset}/{seed}/{method}.log",
    benchmark:
        "benchmarks/student/{dataset}/{seed}/{method}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "teaching.student",
            "images.student",
            method=lambda wildcards: wildcards.method,
            criterion=criterion,
            mirror=entry("images", "mirror"),
            hardware=hardware,
            seed=seed,
        ),
    shell:
        STEP


rule image_predict:
    input:
        validation=image_files("validation"),
        test=image_files("test"),
        models=expand(STUDENT, method=NETWORKS, allow_missing=True),
    output:
        predictions="data/{dataset}/{seed}/predictions.parquet",
    log:
        "logs/image_predict/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/image_predict/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step("teaching.image_predict", criterion=criterion, hardware=hardware, seed=seed),
    shell:
        STEP


rule debias:
    input:
        **{
            method: expand(TEACHER, seed=P.images.seeds[0], method=method, allow_missing=True)[0]
            for method in ("gft", "gft_tuned")
        },
        train=image_files("train", moved=True),
        test=image_files("test"),
    output:
        shares="training/{dataset}/bias/{level}-shares.parquet",
        progress="training/{dataset}/bias/{level}-progress.parquet",
    log:
        "logs/debias/{dataset}/{level}.log",
    benchmark:
        "benchmarks/debias/{dataset}/{level}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **image_job(gpu=True),
    params:
        **step(
            "teaching.debias",
            "images.student",
            "images.debias",
            level=lambda wildcards: float(wildcards.level),
            criterion=criterion,
            mirror=entry("images", "mirror"),
            hardware=hardware,
            seed=P.images.seeds[0],
        ),
    shell:
        STEP


rule analysis:
    input:
        shares=every(rules.debias.output.shares),
        progress=every(rules.debias.output.progress),
        episodes="training/{dataset}/episodes.parquet",
        choices="training/{dataset}/choices.parquet",
        about="tables/{dataset}-about.json",
    output:
        bias_figure=figure_files("bias"),
        debias_figure=figure_files("debias"),
        real_figure=figure_files("real"),
        debias_csv="tables/{dataset}-debias.csv",
        claims_csv="tables/{dataset}-dynamics.csv",
        claims_markdown="tables/{dataset}-dynamics.md",
    log:
        "logs/analysis/{dataset}.log",
    benchmark:
        "benchmarks/analysis/{dataset}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("report.analysis"),
    shell:
        STEP
