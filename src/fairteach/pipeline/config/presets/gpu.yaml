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
