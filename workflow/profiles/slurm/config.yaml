# fairteach run --profile slurm
default-resources:
  # Edit these. A name needs both kinds of quotes: "'batch'".
  slurm_partition: "''" # for jobs on CPUs. Empty: the cluster's default
  gpu_partition: "''" # for jobs on a GPU. Empty: the one above
  gpu_model: "''" # such as h100, as `sinfo -o %G` spells it. Empty: any
  slurm_account: "''" # Empty: your default
  disk_mb: 0 # Slurm is not told it, and Snakemake's default prints a warning

executor: slurm
jobs: 100
retries: 2 # Each doubles memory and time, up to `max_mem_mb` and `max_minutes` in params.yaml.
latency-wait: 60
slurm-requeue: true # a job that Slurm requeues after a preemption uses up no retry
slurm-status-command: squeue # sacct needs an accounting database
