# The whole DAG on simulated data, for the tests. Other sizes are the default's.
seeds: [0]
skip: [adult, compas]
generator: {epochs: 8}
adversary: {epochs: 2}
finetune: {epochs: 3}
gft: {episodes: 20, student: {epochs: 4}}
gft_tuned: {generations: 10}
