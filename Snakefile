# Paths in the rules are relative to the results folder, results/<preset>/ by default.


include: "workflow/rules/common.smk"


# Each preset has its own folder, and in it Snakemake's own records of how its files were made.
workdir: RESULTS


include: "workflow/rules/data.smk"
include: "workflow/rules/generator.smk"
include: "workflow/rules/teaching.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/reports.smk"


rule all:
    default_target: True
    input:
        [dataset_files(name) for name in P.built],
        rules.metrics.output,
        rules.index.output,


rule reports:
    input:
        rules.index.output,


for name in P.datasets:

    rule:
        name:
            target_name(name)
        input:
            dataset_files(name),


include: "workflow/rules/guards.smk"
