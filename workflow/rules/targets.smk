# What each target builds. A file that these need is built too, and again if it was deleted.


def figure_4(name, attributes):
    return expand(rules.faces.output, dataset=name, run=[f"by_{one}" for one in attributes])


def dataset_files(name):
    files = [*pages(name), f"splits/{name}.parquet"]
    return files + figure_4(name, ["group"] if P.datasets[name].images else [])


def other_edits(name):
    """Each attribute under `also_edit` needs a generator of its own."""
    images = P.datasets[name].images
    return figure_4(name, images.also_edit if images else [])


def ablation_files(name):
    parts = rules.ablation_tables.output if P.datasets[name].layout else []
    return expand([*parts, *rules.egt_tables.output], dataset=name)


def frontier_files(name):
    """Without the tuned mix it needs no generator, so it leaves out the reports, which do."""
    alone = expand(rules.frontier_tables.output, dataset=name)
    return dataset_files(name) if P.frontier.tuned_mix else alone


def built_by_earlier_runs():
    """Under DVC, `all` updates what was built by name too, so that no version is stale."""
    files = [*TARGETS["ablations"], *TARGETS["flips"], *TARGETS["generative"], *EGT_PAGES]
    return [file for file in files if UNDER_DVC and (RESULTS / file).exists()]


TARGETS = {
    "ablations": [file for name in P.built for file in ablation_files(name)],
    "flips": list(rules.flip_comparison.output),
    "frontier": [frontier_files(name) for name in P.tables if name in P.built],
    "generative": ["reports/generative.html"],
    "reports": ["reports/index.html"],
}


def is_taken(target):
    return target == "all" or target in TARGETS or snakemake_internals.is_rule(workflow, target)


for name in P.datasets:
    of_dataset = {name: dataset_files(name), f"{name}_ablations": ablation_files(name)}
    if other_edits(name):
        of_dataset[f"{name}_edits"] = other_edits(name)
    if any(map(is_taken, of_dataset)):
        stop(f"`{name}` is the name of a rule. Give that data set another name in params.yaml.")
    TARGETS |= of_dataset


EGT_PAGES = expand(rules.egt_report.output.html, egt=EGT)
TARGETS = {plan.target: [page] for plan, page in zip(EGT.values(), EGT_PAGES)} | TARGETS


for target, files in TARGETS.items():

    rule:
        name:
            target
        input:
            files,
