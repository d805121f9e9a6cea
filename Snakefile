# Paths in the rules are relative to the results folder, results/<preset>/ by default.


include: "workflow/rules/common.smk"


# Each preset has its own folder, and in it Snakemake's own records of how its files were made.
workdir: RESULTS


include: "workflow/rules/files.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/generator.smk"
include: "workflow/rules/teaching.smk"
include: "workflow/rules/ensembles.smk"
include: "workflow/rules/methods.smk"
include: "workflow/rules/flips.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/ablations.smk"
include: "workflow/rules/lecture.smk"
include: "workflow/rules/egt.smk"
include: "workflow/rules/reports.smk"
include: "workflow/rules/targets.smk"


rule all:
    default_target: True
    input:
        [dataset_files(name) for name in P.built],
        [other_edits(name) for name in P.built if P.images.edit_all],
        rules.metrics.output,
        rules.index.output,
        built_by_earlier_runs(),


include: "workflow/rules/guards.smk"
