"""lm's sweepers. Hydra loads plug-ins only from `hydra_plugins`, and on every start, so these stay thin."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

if TYPE_CHECKING:
    from lm.sweeps.launching import Sweep


class GridSweeper(Sweeper):
    def __init__(self, params: Mapping[str, str] | None = None) -> None:
        self._params = [f"{key}={values}" for key, values in (params or {}).items()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> None:
        from lm.sweeps.launching import Sweep

        assert self.hydra_context and self.config and self.launcher
        settled = ("model.embedding_size=", "model.hidden_size=") if self.config.get("init_from") else ()
        params = [each for each in self._params if not each.startswith(settled)]
        self.run(Sweep(self.hydra_context, self.config, self.launcher, [*params, *arguments]))

    def run(self, sweep: Sweep) -> None:
        from lm.sweeps.grid import run_grid

        run_grid(sweep)


class SearchSweeper(GridSweeper):
    def __init__(self, trials: int, parallel: int, seed: int, params: Mapping[str, str] | None = None) -> None:
        super().__init__(params)
        self._options = trials, parallel, seed

    def run(self, sweep: Sweep) -> None:
        from importlib.util import find_spec

        from lm.errors import UserError

        if not find_spec("optuna"):
            raise UserError('A search needs Optuna. In the lm checkout, run: pip install ".[search]"')
        from lm.sweeps.search import run_search

        run_search(sweep, *self._options)
