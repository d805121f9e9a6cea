# A laptop: the paper's teacher at full size, and a generator with short epochs.
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
skip: [celeba, simulated, drawn]
generator: {epochs: 40, steps_per_epoch: 12, batch_size: 256, learning_rate: 0.004}
adversary: {epochs: 10}
finetune: {epochs: 20, learning_rate: 0.001}
gft: {episodes: 500, student: {epochs: 20}}
gft_tuned: {generations: 30}
frontier: {tolerances: [0.01, 0.025, 0.044, 0.08, 0.15]}
methods:
  reductions: {tolerances: [0.001, 0.01, 0.025, 0.045, 0.08]}
  relaxed_thresholds: {tolerances: [0.0, 0.015, 0.03, 0.044, 0.08, 0.15]}
generative: {steps: 200, dataset: compas, score: decile_score, threshold: 5}
images: # the paper's networks, narrower and shorter, for a CPU
  seeds: [0, 1, 2]
  side: 64
  mem_mb: 4000
  minutes: 60
  edit_all: false
  generator: {epochs: 14, steps_per_epoch: 100, batch_size: 32, learning_rate: 0.004, width: 8}
  adversary: {epochs: 3}
  finetune: {epochs: 6, learning_rate: 0.001}
  judge: {epochs: 4}
  student:
    {network: small_cnn, epochs: 4, learning_rate: 0.03, decay_at: [], one_cycle: true, weight_decay: 0.002}
  route: fast
  gft: {episodes: 500, student: {epochs: 20}}
  gft_tuned: {generations: 30}
  debias: {pretraining_epochs: 2, teaching_epochs: 1, checks: 10}
