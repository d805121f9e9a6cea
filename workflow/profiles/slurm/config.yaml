# fairteach run --profile slurm
default-resources:
  # Edit these two. Left empty, they are the cluster's default partition and your default account.
  slurm_partition: "''"
  slurm_account: "''"

executor: slurm
jobs: 100
retries: 2 # each try doubles a job's memory and time, and resumes from its checkpoint
latency-wait: 60
slurm-status-command: squeue # sacct misses cancelled jobs, and needs an accounting database
