# A first look at the real data. Too small to judge the paper by. Other sizes are the default's.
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
  gft: {episodes: 120, published: {episodes: 60}}
  gft_tuned: {generations: 15}
  debias: {pretraining_epochs: 1}
egt:
  diffusion: {training: {steps: 500, continued_steps: 100, samples: 300, samples_without_group: 500}}
  celeba_diffusion: {training: {steps: 300, continued_steps: 60, samples: 100, samples_without_group: 100}}
  language: {training: {steps: 60, continued_steps: 14, samples: 100, samples_without_group: 50}}
