# All of CelebA with the appendix's networks, in a few H100 hours: `python -m fairteach.cost gpu`.
# Teachers learn on the head, as in the default. These sizes were chosen by cost, and never run.
skip: [celeba_smiling, simulated, drawn]
images:
  side: 128
  mem_mb: 32000
  minutes: 240
  generator:
    {epochs: 12, steps_per_epoch: all, batch_size: 64, learning_rate: 0.0002, width: 64, editor_width: 64}
  adversary: {epochs: 3}
  finetune: {epochs: 4, learning_rate: 0.0001}
  independent_judge: {side: 224, train_images: 2000, test_images: 2000}
  student: {network: vgg16, epochs: 4, weight_decay: 0.0005}
