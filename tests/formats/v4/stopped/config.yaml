system: lstm
seed: 0
init_from: null
data:
  path: null
  val_path: null
  test_path: null
  val_fraction: 0.0
  split_seed: 0
  unit: line
  tokenizer: words
  lowercase: null
  min_count: 1
  max_vocab: 40
  encoding: auto
  column: null
  html: false
  keep_private: false
  copies: near
  layout: stream
  batch_size: 4
  max_length: 128
  window: 16
core:
  _target_: lm.models.recurrent.LSTM
model:
  embedding_size: 4
  hidden_size: 6
  layers: 1
  dropout: 0.1
  input_dropout: 0.0
  recurrent_dropout: null
  word_dropout: 0.0
  projection_dropout: 0.0
  input_noise: 0.28
  tie_weights: true
  init: informed
loss:
  negatives: 128
  activation_penalty: 0.0
optimizer:
  name: whitened
  lr: 0.012
  weight_decay: 0.04
  embedding_lr_scale: 1.5
  embedding_decay_scale: 1.0
  schedule: decay
  rare_word_decay: 0.7
  averaging: 0.2
trainer:
  max_epochs: 6
  max_time: null
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
callbacks: {}
logger: {}
patience: 5
checkpoint_seconds: 60.0
decoding:
  name: auto
  no_repeat: 0
prompts: null
prompts_file: null
baseline: true
report: false
