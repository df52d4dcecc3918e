# @package _global_
# Penn Treebank: the lowest perplexity in the standard recipe's time.
data: { tokenizer: whitespace, lowercase: false, min_count: 1, unit: line, layout: stream, batch_size: 48, window: 40 }
model:
  embedding_size: 256
  hidden_size: 448
  tie_weights: gated
  dropout: 0.18
  word_dropout: 0.0
  input_dropout: 0.06
  recurrent_dropout: 0.24
  projection_dropout: 0.14
  input_noise: 0.35
loss: { negatives: 224, activation_penalty: 1.0 }
optimizer:
  lr: 5.5e-3
  weight_decay: 0.06
  embedding_lr_scale: 1.6
  embedding_decay_scale: 5.5
  rare_word_decay: 0.55
  averaging: 0.15
trainer: { max_epochs: 18, check_val_every_n_epoch: 3 }
