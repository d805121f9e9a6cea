# The whole DAG on simulated data, for the tests. Other sizes are the default's.
seeds: [0]
skip: [adult, compas, celeba, celeba_smiling, drawn, generative]
generator: {epochs: 8}
adversary: {epochs: 2}
finetune: {epochs: 3}
gft: {episodes: 20, published: {episodes: 10, epochs: 4}, student: {epochs: 4}}
gft_tuned: {generations: 10}
frontier: {tolerances: [0.03, 0.15]}
methods:
  direct: {tolerances: [0.03, 0.15]}
  reweighing: {tolerances: [0.0, 0.5]}
  reductions: {tolerances: [0.05]}
  relaxed_thresholds: {tolerances: [0.0, 0.15]}
generative: {steps: 100, dataset: simulated, score: income, threshold: 52}
images: # fairteach run drawn --preset test
  seeds: [0]
  side: 32
  backbones: {critic: untrained, judge: untrained}
  generator: {epochs: 6, steps_per_epoch: 25, width: 4, editor_width: 4}
  adversary: {epochs: 1}
  finetune: {epochs: 2}
  gft: {episodes: 70, published: {episodes: 10, epochs: 4}}
  gft_tuned: {generations: 10}
  debias: {checks: 4}
egt: # `language` still needs its two models and its texts
  diffusion:
    dataset: simulated
    min_group: 100
    width: 32
    sampling_steps: 4
    training: &small
      steps: 8
      continued_steps: 2
      batch_size: 16
      checks: 1
      check_size: 16
      samples: 30
      samples_without_group: 30
  celeba_diffusion: {dataset: drawn, group: large, side: 8, width: 4, sampling_steps: 2, components: 4, training: *small}
  language: {max_tokens: 8, training: *small}
