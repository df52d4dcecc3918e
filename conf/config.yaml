# docs/configuration.md explains each key. `auto` is chosen from the corpus and the hardware.
defaults:
  - _self_
  - core: lstm
  - decoding: auto
  - logger: null
  - experiment: null
  - override hydra/sweeper: grid
  - override hydra/launcher: cores
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

system: lstm
seed: 0
init_from: null # a run folder, a model file, or english

data:
  path: null # a file, a folder or a list; null is the bundled FAQ
  val_path: null
  test_path: null
  val_fraction: auto
  split_seed: 0
  unit: auto # line | sentence
  tokenizer: words # nltk | whitespace
  lowercase: null # null follows the tokeniser: words keeps case, and the others fold it
  min_count: auto
  max_vocab: null
  encoding: auto
  column: null
  html: false # true drops tags and reads entities
  keep_private: false # true lets e-mail addresses, phone numbers and keys into the model
  copies: near # or exact: which copies a split keeps on one side
  layout: auto # prefixes | sentences | stream
  batch_size: auto
  max_length: 128
  window: auto

model:
  embedding_size: auto
  hidden_size: auto
  layers: 1
  dropout: auto
  input_dropout: auto # auto and null follow dropout
  recurrent_dropout: null
  word_dropout: auto
  projection_dropout: 0.0
  input_noise: auto
  tie_weights: true # false | gated
  init: informed # tuned | torch

loss:
  negatives: auto # null is the full softmax
  activation_penalty: auto

optimizer:
  name: whitened # adam | sgd | a dotted path; add its arguments with +optimizer.NAME=VALUE
  lr: auto
  weight_decay: auto
  embedding_lr_scale: auto
  embedding_decay_scale: auto
  schedule: decay # constant | cosine
  rare_word_decay: auto
  averaging: auto

trainer: # Lightning's arguments; add any other with +trainer.NAME=VALUE
  max_epochs: auto
  max_time: null
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto

callbacks: {} # add one with +callbacks.NAME._target_=CLASS
logger: {} # beside TensorBoard: logger=csv, or +logger.NAME._target_=CLASS

patience: auto # validations without a new best before training stops; null never stops
checkpoint_seconds: 60
prompts: null
prompts_file: null
baseline: true
report: true

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/sweep_${now:%Y-%m-%d_%H-%M-%S_%f}
  output_subdir: null
  job:
    name: lm
  help:
    template: |
      Usage: lm train [-m] [KEY=VALUE]...

        lm train                                   the bundled FAQ
        lm train data.path=book.txt                your own text
        lm train data.path=book.txt trainer.max_time=00:05:00
        lm train -m data.path=book.txt model.hidden_size=128,256 decoding=greedy,top_p

        -m                sweep over the values that commas separate
        --config-dir DIR  a folder of your own presets
        --cfg job         print the config and stop
        --hydra-help      Hydra's own options

      Choose one with GROUP=NAME:

      $APP_CONFIG_GROUPS
      Settings (auto is chosen from the corpus and the hardware):

      $CONFIG
