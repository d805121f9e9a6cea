# The appendix as written: whole passes over the data, at its batch size and rate.
skip: [celeba_smiling, simulated, drawn]
generator: {epochs: 60, steps_per_epoch: all, batch_size: 64, learning_rate: 0.0001}
adversary: {epochs: 20}
finetune: {epochs: 60, learning_rate: 0.0001}
gft: {episodes: 500, student: {epochs: 20}}
images:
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
  route: full
  debias: {pretraining_epochs: 20, teaching_epochs: 20, checks: 40}
