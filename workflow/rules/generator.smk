# The three phases of §4.3, the counterfactuals, and their quality.


rule classifier:
    input:
        train=lambda w: rows(w, "train"),
    output:
        model="models/{dataset}/{run}/{role}.safetensors",
    log:
        "logs/{dataset}/{run}/{role}.log",
    wildcard_constraints:
        dataset=IMAGES,
        role="guide|judge",
    priority: 1  # the generator is the longest chain, and starts from the guide
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=30, network=True),
    params:
        **step("generator.classifier"),
    shell:
        STEP


def later_phases_off(w):
    return dict.fromkeys(PHASES[PHASES.index(w.phase) + 1 :])


def phase_inputs(w):
    if on_images(w):
        files = {"rows": rows(w, "train"), "guide": classifier(w, "guide")}
    else:
        files = {"rows": rows(w, "known")}
    earlier = PHASES[: PHASES.index(w.phase)]
    return files | ({"weights": generator(w, earlier[-1])} if earlier else {})


rule generator:
    input:
        unpack(phase_inputs),
    output:
        model="{folder}/{run}/{ablation}{phase}.safetensors",
    log:
        "logs/{folder}/{run}/{ablation}{phase}.log",
    priority: 2
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=30, gpu=True, network=True),
    params:
        **step("generator.phase", later_phases_off),
    shell:
        STEP


rule counterfactuals:
    input:
        rows=lambda w: rows(w, w.part),
        weights=generator,
    output:
        counterfactuals="{folder}/{run}/{ablation}counterfactuals/{part}.{kind}",
    log:
        "logs/{folder}/{run}/{ablation}counterfactuals/{part}.{kind}.log",
    wildcard_constraints:
        kind="parquet|npy",
    priority: 2
    group:
        on_tables("mixes")
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=5, network=True),
    params:
        **step("generator.counterfactuals"),
    shell:
        STEP


def examined(w):
    """Images are examined through a judge, and their counterfactuals are stored."""
    if on_images(w):
        return {"test": rows(w, "test", moved=True), "judge": classifier(w, "judge")}
    return {"known": rows(w, "known")[0], "test": rows(w, "test")[0], "weights": generator(w)}


rule quality:
    input:
        unpack(examined),
    output:
        quality="data/{dataset}/{run}/{ablation}quality.parquet",
        samples="data/{dataset}/{run}/{ablation}examples.parquet",
    log:
        "logs/{dataset}/{run}/{ablation}quality.log",
    group:
        on_tables("score")
    resources:
        **needs(mem_mb=2000, minutes=5, network=True),
    params:
        **step(lambda w: "generator.image_quality" if on_images(w) else "generator.table_quality"),
    shell:
        STEP


rule treatment:
    input:
        unpack(examined),
    output:
        treatment="data/{dataset}/{run}/{ablation}treatment.parquet",
    log:
        "logs/{dataset}/{run}/{ablation}treatment.log",
    resources:
        **needs(mem_mb=2000, minutes=10, network=True),
    params:
        **step("generator.treatment"),
    shell:
        STEP


rule faces:
    input:
        test=lambda w: rows(w, "test"),
        weights=generator,
    output:
        figure=[f"private/{{dataset}}-images/{{run}}/figure-4.{kind}" for kind in ("pdf", "png")],
        html="private/{dataset}-images/{run}/figure-4.html",
    log:
        "logs/{dataset}/{run}/faces.log",
    resources:
        **needs(mem_mb=4000, minutes=5),
    params:
        **step("generator.faces", lambda w: {"title": f"{setting(w, 'title')}, {attribute(w)}"}),
    shell:
        STEP
