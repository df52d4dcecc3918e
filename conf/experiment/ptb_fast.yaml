# @package _global_
# Penn Treebank: the standard recipe's test perplexity of 111.6, as soon as possible.
data: { tokenizer: whitespace, lowercase: false, min_count: 1, unit: line, layout: stream, batch_size: 32, window: 32 }
model: { embedding_size: 128, hidden_size: 160, dropout: 0.0, init: tuned }
loss: { negatives: 256, activation_penalty: 0.0 }
optimizer:
  lr: 8.0e-3
  weight_decay: 0.1
  embedding_lr_scale: 2.0
  embedding_decay_scale: 0.5
  rare_word_decay: 0.0
  averaging: 0.0
trainer: { max_epochs: 1, limit_val_batches: 0 } # one epoch leaves no checkpoints to choose between
baseline: false
report: false
