# @package _global_
# 45 cells that train 9 models.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.embedding_size: 64,128,256
      model.hidden_size: 128,256,512
      decoding: greedy,temperature,top_k,top_p,beam
