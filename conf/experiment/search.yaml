# @package _global_
# An Optuna search for the lowest validation perplexity.
defaults:
  - override /hydra/sweeper: search

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.embedding_size: choice(64,128,256)
      model.hidden_size: choice(128,256,512)
      model.dropout: interval(0.0,0.7)
      optimizer.lr: tag(log,interval(0.002,0.02))
      optimizer.weight_decay: tag(log,interval(0.02,0.4))
