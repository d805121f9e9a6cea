# The three phases of §4.3, the counterfactuals, and their quality.

from fairteach.embeddings.weights import UNTRAINED, WEIGHTS


def backbone(role):
    """As an input: its weights, and the files beside them. An untrained one has none."""
    if getattr(P.images.backbones, role) == UNTRAINED:
        return {}
    files = sources.backbone_files(role)
    weights = files.pop(WEIGHTS)
    return {"backbone": weights, "unnamed": list(files.values())}


def fetch_step(role, model):
    return step(
        "data.fetch_backbone",
        {"role": role, "names": list(sources.backbone_files(role))},
        {"model": str(resolve(model)) if resolve(model).is_dir() else model},
        lambda w: or_stop(sources.backbone_identity, role, model, HOME),
    )


for role, model in P.images.backbones:

    rule:
        name:
            f"fetch_{role}"
        output:
            files=list(sources.backbone_files(role).values()),
        log:
            f"logs/backbones/{role}.log",
        priority: 3  # a model that cannot be had should stop the run first
        localrule: True  # compute nodes often have no network
        resources:
            **needs(mem_mb=500, minutes=10),
        params:
            **fetch_step(role, model),
        shell:
            STEP


rule image_classifier:
    input:
        unpack(lambda w: backbone("judge") if w.role == "judge" else {}),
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
        **step(lambda w: "generator.train_guide" if w.role == "guide" else "quality.train_judge"),
    shell:
        STEP


def later_phases_off(w):
    """A step runs the last phase whose settings it is given."""
    return dict.fromkeys(PHASES[PHASES.index(w.phase) + 1 :])


def phase_inputs(w):
    if on_images(w):
        files = {"rows": rows(w, "train"), "guide": classifier(w, "guide")}
        if P.images.generator.weights.use_backbone:
            files |= backbone("critic")
    else:
        files = {"rows": rows(w, "known")[0]}
    if w.phase != PHASES[0]:
        files["weights"] = generator(w, PHASES[PHASES.index(w.phase) - 1])
    return files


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
        **step(by_kind("generator.train_on_table", "generator.train_on_images"), later_phases_off),
    shell:
        STEP


def to_be_moved(w):
    """The examiner is the sequential generator, which is fitted on the spot."""
    if w.part == "examiner":
        return {part: rows(w, part)[0] for part in ("known", "test")}
    files = rows(w, w.part)
    return {"rows": files if on_images(w) else files[0], "weights": generator(w)}


def moving_step(w):
    if w.part == "examiner":
        return "quality.move_test_rows"
    return "generator.move_images" if on_images(w) else "generator.move_rows"


rule counterfactuals:
    input:
        unpack(to_be_moved),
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
        **step(moving_step),
    shell:
        STEP


def examined(w):
    """Images are examined through the judge's backbone, and their counterfactuals are stored."""
    if on_images(w):
        return {"test": rows(w, "test", moved=True), **backbone("judge")}
    return {"test": rows(w, "test")[0], "weights": generator(w)}


def judge_and_controls(w):
    if on_images(w):
        return {"judge": classifier(w, "judge"), "train": rows(w, "train")}
    return {} if w.ablation else {"sequential": examiner(w)}


rule quality:
    input:
        unpack(examined),
        unpack(judge_and_controls),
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
        **step(by_kind("quality.measure_rows", "quality.measure_images")),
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
        **step(by_kind("quality.audit_rows", "quality.audit_images")),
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
        **step("quality.draw_faces", lambda w: {"title": f"{setting(w, 'title')}, {attribute(w)}"}),
    shell:
        STEP
