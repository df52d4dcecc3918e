# @package _global_
# Penn Treebank: the lowest perplexity in four times the standard recipe's time.
data: { tokenizer: whitespace, lowercase: false, min_count: 1, unit: line, layout: stream, batch_size: 64, window: 40 }
model:
  embedding_size: 320
  hidden_size: 704
  dropout: 0.4
  word_dropout: 0.02
  input_dropout: 0.28
  projection_dropout: 0.12
  input_noise: 0.3
  init: tuned
loss: { negatives: 512, activation_penalty: 2.0 }
optimizer:
  lr: 7.0e-3
  weight_decay: 0.05
  embedding_lr_scale: 1.5
  embedding_decay_scale: 4.8
  rare_word_decay: 0.7
  averaging: 0.2
trainer: { max_epochs: 35 }
