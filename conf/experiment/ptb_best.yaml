# @package _global_
# Penn Treebank: the lowest perplexity in four times the standard recipe's time.
data: { tokenizer: whitespace, lowercase: false, min_count: 1, unit: line, layout: stream, batch_size: 64, window: 40 }
model: { embedding_size: 320, hidden_size: 704, dropout: 0.45 }
loss: { negatives: 64, activation_penalty: 2.0 }
optimizer: { lr: 7.0e-3, weight_decay: 0.05, embedding_lr_scale: 1.5, embedding_decay_scale: 4.8 }
trainer: { max_epochs: 30 }
