# @package _global_
# Penn Treebank: a larger model, for one GPU.
defaults: [ptb_good, _self_]
data: { batch_size: 256, window: 48 }
model:
  embedding_size: 400
  hidden_size: 896
  layers: 2
  dropout: 0.19
  input_dropout: 0.25
  recurrent_dropout: 0.5
  projection_dropout: 0.2
  input_noise: 0.6
loss: { negatives: null }
optimizer: { lr: 1.0e-2, weight_decay: 0.18, embedding_decay_scale: 4.0 }
trainer: { max_epochs: 60, check_val_every_n_epoch: 10, precision: bf16-mixed }
