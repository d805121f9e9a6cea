# Snakemake owns the DAG and DVC owns versions, so there is one stage. docs/pipeline.md says why.
stages:
  pipeline:
    cmd:
      - env PATH=".venv/bin:$PATH" FAIRTEACH_RESULTS="${results}/${preset}" snakemake
      - rm -rf "${results}/${preset}/.unrecorded" # DVC is about to record them
    deps:
      - Snakefile
      - workflow
      - src
      - notebooks
      - data
    params:
      - params.yaml:
    outs:
      # Snakemake's records of how each file was made. They must travel with the files.
      - ${results}/${preset}/.snakemake/metadata: &kept {persist: true}
      - ${results}/${preset}/receipts: *kept
      - ${results}/${preset}/private: *kept # empty to DVC, unless you edit .dvcignore
      - ${results}/${preset}/raw: *kept
      - ${results}/${preset}/data: *kept
      - ${results}/${preset}/splits: *kept
      - ${results}/${preset}/models: *kept
      - ${results}/${preset}/training: *kept
      - ${results}/${preset}/counterfactuals: *kept
      - ${results}/${preset}/predictions: *kept
      - ${results}/${preset}/frontier: *kept
      - ${results}/${preset}/tables: *kept
      - ${results}/${preset}/figures: *kept
      - ${results}/${preset}/provenance: *kept
      - ${results}/${preset}/reports: *kept
      - ${results}/${preset}/metrics.json: *kept

metrics:
  - ${results}/${preset}/metrics.json

plots:
  - ${results}/${preset}/figures
  - ${results}/${preset}/training/rewards.csv:
      template: scatter
      x: episode
      y: reward
