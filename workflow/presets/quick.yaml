# A first look at the real data. Too small to judge the paper by. Other sizes are the default's.
seeds: [0, 1]
generator: {epochs: 20}
adversary: {epochs: 5}
finetune: {epochs: 10}
gft: {episodes: 60}
gft_tuned: {generations: 15}
