# Options for every run, on a laptop or a cluster.
cores: all
rerun-incomplete: true
# Judge every input by its content, not by its date. The default stops at 1 MB.
max-checksum-file-size: 100GB
# Steps report their own progress and errors. `--quiet host` brings back each job's details.
quiet: [rules, host]
scheduler: greedy
