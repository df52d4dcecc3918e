# @package _global_
# Penn Treebank: the lowest perplexity in the standard recipe's time.
data: { tokenizer: whitespace, lowercase: false, min_count: 1, unit: line, layout: stream, batch_size: 48, window: 40 }
model:
  embedding_size: 256
  hidden_size: 512
  dropout: 0.31
  word_dropout: 0.01
  input_dropout: 0.18
  projection_dropout: 0.09
  input_noise: 0.28
  init: tuned
loss: { negatives: 224, activation_penalty: 2.0 }
optimizer:
  lr: 7.0e-3
  weight_decay: 0.045
  embedding_lr_scale: 1.5
  embedding_decay_scale: 4.5
  rare_word_decay: 0.7
  averaging: 0.15
trainer: { max_epochs: 19, check_val_every_n_epoch: 3 }
