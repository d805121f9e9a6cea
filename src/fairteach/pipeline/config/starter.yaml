# The pipeline's settings. Snakemake and DVC both read this file.
# docs/settings.md lists every key. Add those that you need; an unknown one is an error.
# A value here beats the preset. `null` leaves it to the preset, as a key that is left out does.

preset: default # default | quick | gpu | paper | confirm | test
results: results # Each preset has its own folder in it. It may be anywhere, such as a scratch disk.
seeds: null # such as [0, 1, 2]. A seed fixes the split and all training.
skip: null # data sets, or `generative`, that are built only when named, such as [celeba]
device: null # for networks: auto | cuda | cpu
criterion: null # equalized_odds | equal_opportunity | demographic_parity

generator: # of counterfactual rows
  epochs: null

gft: # the paper's teacher
  episodes: null
  fairness_weight: null # λ in Eq. 4, or `auto`: it follows from the data set's `max_gap`

methods: # Ours always run, and `{}` changes nothing in one. Add your own: docs/methods.md
  direct: {}
  reweighing: {}
  reductions: {}
  thresholds: {}
  relaxed_thresholds: {}
