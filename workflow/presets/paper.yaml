# The appendix as written: whole passes over the data, at its batch size and rate.
# The numbers of epochs and episodes are the default's.
generator: {steps_per_epoch: all, batch_size: 64, learning_rate: 0.0001}
finetune: {learning_rate: 0.0001}
