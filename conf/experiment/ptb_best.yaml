# @package _global_
# Penn Treebank: the lowest perplexity in four times the standard recipe's time.
defaults: [ptb_good, _self_]
model:
  embedding_size: 288
  hidden_size: 576
  dropout: 0.24
  input_dropout: 0.1
  recurrent_dropout: 0.38
  projection_dropout: 0.18
  input_noise: 0.42
loss: { negatives: 256 }
optimizer: { lr: 5.0e-3, weight_decay: 0.07, embedding_decay_scale: 5.0 }
trainer: { max_epochs: 48, check_val_every_n_epoch: 6 }
