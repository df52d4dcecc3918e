_target_: hydra_plugins.lm_sweepers.SearchSweeper
trials: 20
parallel: 1 # trials launched at once
seed: 0
params: null
