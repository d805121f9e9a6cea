# A laptop: the paper's teacher at full size, and a generator with short epochs.
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
skip: [simulated]
generator: {epochs: 60, steps_per_epoch: 12, batch_size: 256, learning_rate: 0.003}
adversary: {epochs: 20}
finetune: {epochs: 60, learning_rate: 0.001}
gft: {episodes: 500, student: {epochs: 20}}
gft_tuned: {generations: 30}
