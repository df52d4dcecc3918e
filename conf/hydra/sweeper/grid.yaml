_target_: hydra_plugins.lm_sweepers.GridSweeper
params: null
