# What each preset changes in defaults.yaml.

# A laptop. Its sizes are those of defaults.yaml.
default: {}

# A first look at the real data. Too small to judge the paper by. Other sizes are the default's.
quick:
  seeds: [0, 1]
  skip: [celeba, celeba_smiling, simulated, drawn, generative]
  generator: {epochs: 20}
  adversary: {epochs: 5}
  finetune: {epochs: 10}
  gft: {episodes: 60, published: {episodes: 60}}
  gft_tuned: {generations: 15}
  images:
    seeds: [0]
    generator: {epochs: 4}
    adversary: {epochs: 1}
    finetune: {epochs: 1}
    independent_judge: {train_images: 150, test_images: 60}
    judge: {epochs: 1}
    student: {epochs: 1}
    ensemble: {epochs: 2}
    gft: {episodes: 120, published: {episodes: 60}}
    gft_tuned: {generations: 15}
    debias: {pretraining_epochs: 1}
  egt:
    seeds: [0]
    diffusion: {training: {steps: 500, continued_steps: 100, samples: 300, samples_without_group: 500}}
    celeba_diffusion: {training: {steps: 300, continued_steps: 60, samples: 100, samples_without_group: 100}}
    language: {training: {steps: 60, continued_steps: 14, samples: 100, samples_without_group: 50}}

# All of CelebA with the appendix's networks, in a few H100 hours: `python -m fairteach.cost gpu`.
# Teachers learn on the head, as in the default. These sizes were chosen by cost, and never run.
gpu:
  skip: [celeba_smiling, simulated, drawn]
  images:
    seeds: [0, 1, 2]
    side: 128
    mem_mb: 32000
    minutes: 240
    generator:
      {epochs: 12, steps_per_epoch: all, batch_size: 64, learning_rate: 0.0002, width: 64, editor_width: 64}
    adversary: {epochs: 3}
    finetune: {epochs: 4, learning_rate: 0.0001}
    independent_judge: {side: 224, train_images: 2000, test_images: 2000}
    student: {network: vgg16, epochs: 4, weight_decay: 0.0005}
  egt: # not part of the estimate
    diffusion:
      width: 512
      sampling_steps: 50
      training: {steps: 10000, continued_steps: 2000, batch_size: 1023, learning_rate: 0.002, continued_rate: 0.001, checks: 40}
    celeba_diffusion:
      side: 64
      width: 64
      sampling_steps: 50
      training:
        {steps: 30000, continued_steps: 4000, batch_size: 128, learning_rate: 0.0005, continued_rate: 0.0002, checks: 40, check_size: 1024, samples: 1200, samples_without_group: 5000}
    language:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      training:
        {steps: 1500, continued_steps: 300, batch_size: 63, learning_rate: 0.0002, continued_rate: 0.0001, checks: 20, check_size: 256, samples: 1000, samples_without_group: 2000}

# The appendix as written: whole passes over the data, at its batch size and rate.
paper:
  skip: [celeba_smiling, simulated, drawn]
  generator: {epochs: 60, steps_per_epoch: all, batch_size: 64, learning_rate: 0.0001}
  adversary: {epochs: 20}
  finetune: {epochs: 60, learning_rate: 0.0001}
  gft: {episodes: 500, student: {epochs: 20}}
  images:
    seeds: [0, 1, 2]
    side: 128
    mem_mb: 32000
    minutes: 1440
    edit_all: true
    generator:
      {epochs: 60, steps_per_epoch: all, batch_size: 64, learning_rate: 0.0001, width: 64, editor_width: 64}
    adversary: {epochs: 20}
    finetune: {epochs: 60, learning_rate: 0.0001}
    independent_judge: {side: 224, train_images: 2000, test_images: 2000}
    judge: {epochs: 10}
    student:
      {network: vgg16, epochs: 20, learning_rate: 0.1, decay_at: [0.5, 0.75], one_cycle: false, weight_decay: 0.0}
    ensemble: {epochs: 20}
    route: full
    debias: {pretraining_epochs: 20, teaching_epochs: 20, checks: 40}

# Direct teaching against the peers, on splits that chose no setting: `fairteach run frontier`.
confirm:
  seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109]
  frontier: {tuned_mix: false}

# The whole DAG on simulated data, for the tests. Other sizes are the default's.
test:
  seeds: [0]
  skip: [adult, compas, celeba, celeba_smiling, drawn, generative]
  generator: {epochs: 8}
  adversary: {epochs: 2}
  finetune: {epochs: 3}
  gft: {episodes: 20, published: {episodes: 10, epochs: 4}, student: {epochs: 4}}
  gft_tuned: {generations: 10}
  frontier: {tolerances: [0.03, 0.15]}
  flips: {limits: [0.05], simulations: [clinic], rows: 1000, test_rows: 1000}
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
    seeds: [0]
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
