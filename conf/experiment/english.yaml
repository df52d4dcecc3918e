# @package _global_
# The base model, on the corpus that experiments/english_corpus.py prepares.
data: { unit: sentence, max_vocab: 30000, layout: stream, batch_size: 64, window: 32 }
model: { embedding_size: 224, hidden_size: 640, dropout: 0.02, input_noise: 0.08 }
loss: { negatives: 512, activation_penalty: 0.0 }
optimizer:
  lr: 4.0e-3
  weight_decay: 0.04
  embedding_lr_scale: 1.5
  embedding_decay_scale: 0.8
  rare_word_decay: 0.3
  averaging: 0.0
trainer: { max_epochs: 2 }
baseline: false
