"""Making the most of the machine at hand."""

import functools
import os
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from lm import terminal

_note_once = functools.cache(terminal.note)


def best_accelerator() -> str:
    if not torch.cuda.is_available():
        return "cpu"
    with warnings.catch_warnings(action="ignore"):
        major, minor = torch.cuda.get_device_capability()
        # Machine code (sm_80) runs on later GPUs of its generation, and intermediate code (compute_80) on all later.
        for kind, _, number in (name.partition("_") for name in torch.cuda.get_arch_list()):
            if kind not in ("sm", "compute"):  # ROCm
                return "cuda"
            built = divmod(int(number.rstrip("af")), 10)
            if built <= (major, minor) and (kind == "compute" or built[0] == major):
                return "cuda"
        _note_once(f"This build of torch cannot run on the {torch.cuda.get_device_name()}, so the CPU is used.")
    return "cpu"


def best_precision(accelerator: str) -> str:
    """bf16 on a processor that multiplies in it; elsewhere it is emulated, and slower than fp32.

    On a GPU, the default models' steps wait for the host, so bf16's casts only add to them.
    """
    features = torch.cpu.get_capabilities()
    native = accelerator == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return "bf16-mixed" if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else "32-true"


def device_count(devices: int | str | list[int], accelerator: str) -> int:
    """On one machine, as Lightning reads `trainer.devices`."""
    if devices in ("auto", -1):
        return 1 if accelerator == "cpu" else torch.cuda.device_count() or 1
    return len(devices) if isinstance(devices, list) else int(devices)


def started_ranks() -> int:
    """How many processes torchrun or srun started with this command. A batch script's tasks are only reserved."""
    return int(os.environ.get("WORLD_SIZE" if "LOCAL_RANK" in os.environ else "SLURM_STEP_NUM_TASKS") or 1)


def is_helper_process(arguments: Mapping[str, Any]) -> bool:
    """Whether torchrun or srun started this process to train beside the first."""
    rank = int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)
    return rank > 0 and (arguments["devices"] != 1 or arguments["num_nodes"] > 1)


def processes(arguments: Mapping[str, Any]) -> tuple[str, ClusterEnvironment | None]:
    """The strategy and the environment for these Trainer arguments; None leaves the environment to Lightning.

    Lightning's `ddp` starts the command again in each process, which would repeat a whole sweep there. So on one
    machine the processes are spawned for the fit alone, unless they are started already.
    """
    name, devices = str(arguments["strategy"]), device_count(arguments["devices"], arguments["accelerator"])
    if arguments["num_nodes"] == 1 and (started_ranks() == 1 or devices == 1):
        if name in ("auto", "ddp", "ddp_spawn"):
            name = "ddp_spawn" if devices > 1 else "auto"
        return name, LightningEnvironment()
    if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect():
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(devices))  # Lightning refuses `srun -n` without it
        return name, SLURMEnvironment(auto_requeue=False)  # a requeued run resumes from its own checkpoint
    return name, None
