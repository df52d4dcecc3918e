"""Making the most of the machine at hand."""

import os
from collections.abc import Mapping
from typing import Any

import torch


def best_accelerator() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def best_precision(accelerator: str) -> str:
    """bf16 where the hardware multiplies in it; elsewhere it is emulated, and slower than fp32."""
    if accelerator in ("cuda", "gpu"):
        native = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = accelerator == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        native = native and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return "bf16-mixed" if native else "32-true"


def device_count(devices: int | str | list[int], accelerator: str) -> int:
    """On one machine, as Lightning reads `trainer.devices`."""
    if devices in ("auto", -1):
        return 1 if accelerator == "cpu" else torch.cuda.device_count() or 1
    return len(devices) if isinstance(devices, list) else int(devices)


def strategy(arguments: Mapping[str, Any]) -> str:
    """Lightning's `ddp` starts the command again in each process, which would repeat a whole sweep there.

    So on one machine the processes are spawned for the fit alone, unless torchrun or srun started them.
    """
    name, devices = str(arguments["strategy"]), device_count(arguments["devices"], arguments["accelerator"])
    started = "LOCAL_RANK" in os.environ or int(os.environ.get("SLURM_NTASKS", 1)) > 1 or arguments["num_nodes"] > 1
    if started or name not in ("auto", "ddp", "ddp_spawn"):
        return name
    return "ddp_spawn" if devices > 1 else "auto"
