# Paths in the rules are relative to the results folder, results/<preset>/ by default.


include: "workflow/rules/common.smk"


# Each preset has its own folder, and in it Snakemake's own records of how its files were made.
workdir: RESULTS


include: "workflow/rules/data.smk"
include: "workflow/rules/generator.smk"
include: "workflow/rules/teaching.smk"
include: "workflow/rules/methods.smk"
include: "workflow/rules/image_data.smk"
include: "workflow/rules/image_generator.smk"
include: "workflow/rules/image_teaching.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/frontier.smk"
include: "workflow/rules/reports.smk"
include: "workflow/rules/generative.smk"
include: "workflow/rules/ablations.smk"


rule all:
    default_target: True
    input:
        [dataset_files(name) for name in P.built],
        [other_edits(name) for name in P.built if P.images.edit_all],
        rules.metrics.output,
        rules.index.output,
        extras_at_hand() if UNDER_DVC else [],


rule ablations:
    input:
        [ablation_files(name) for name in P.built],


rule frontier:
    input:
        [dataset_files(name) for name in WITH_FRONTIER if name in P.built],


rule reports:
    input:
        rules.index.output,


for name, dataset in P.datasets.items():

    rule:
        name:
            target_name(name)
        input:
            dataset_files(name),

    rule:
        name:
            target_name(f"{name}_ablations")
        input:
            ablation_files(name),

    if other_edits(name):

        rule:
            name:
                target_name(f"{name}_edits")
            input:
                other_edits(name),


include: "workflow/rules/guards.smk"
