"""What the benchmarks and studies share: the yardstick, timed commands and the results folder."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm import files

RESULTS = Path(__file__).parent / "results"
LM = [sys.executable, "-m", "lm"]
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}  # stands in for a processor without bf16

# A process inherits the peak memory of the one that starts it, so a small one does that.
_STARTER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=open("out", "w"), check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: int
    output: str


def timed(*command: object, **environment: str) -> Timed:
    """Run a command to its end in a scratch folder. Paths in it must be absolute."""
    with tempfile.TemporaryDirectory() as scratch:
        starter = [sys.executable, "-c", _STARTER, *map(str, command)]
        variables = os.environ | {"LM_CACHE_DIR": scratch} | environment
        seconds, peak = map(float, subprocess.check_output(starter, cwd=scratch, env=variables).split())
        with Path(scratch, "out").open() as out:
            return Timed(
                round(seconds, 3), round(peak / (1024 if sys.platform == "linux" else 2**20)), out.read(99_999)
            )


def train(folder: Path, *overrides: object, lm: Sequence[str] = LM, **environment: str) -> dict[str, Any]:
    """A whole `lm train` command with an empty corpus cache: its metrics, its time and its peak memory."""
    result = timed(*lm, "train", f"hydra.run.dir={folder}", *overrides, **environment)
    metrics = files.read_json(folder / "metrics.json")
    return {"seconds": result.seconds, "peak_mb": result.peak_mb} | metrics


def in_turns(names: Iterable[str], measure: Callable[[str], dict[str, Any]], rounds: int) -> dict[str, dict[str, Any]]:
    """Each figure's median over rounds that go through all `names`, so that a slow spell falls on them alike."""
    results = [{name: measure(name) for name in names} for _ in range(rounds)]
    return {
        name: {figure: statistics.median(each[name][figure] for each in results) for figure in first}
        for name, first in results[0].items()
    }


def yardstick(ptb: Path, job: str) -> dict[str, float]:
    return dict(json.loads(timed(sys.executable, RESULTS.with_name("yardstick.py"), job, ptb / "train.txt").output))


def standard_seconds(ptb: Path) -> float:
    """T: the standard recipe's time to a test perplexity of 111.6 on Penn Treebank."""
    return yardstick(ptb, "standard")["seconds_to_perplexity_111.6"]


def release(checkout: Path) -> list[str]:
    """The `lm` of another checkout, on the Python and the libraries in its own .venv."""
    return [str(checkout / ".venv/bin/python"), "-m", "lm"]


def pick(metrics: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: round(value, 4) if isinstance(value := metrics[name], float) else value for name in names}


def record(section: str, name: str, figures: Any) -> None:
    """Replace one entry of results/SECTION.json, and show it."""
    path, name = RESULTS / f"{section}.json", name + "_avx2" * (AVX2.items() <= os.environ.items())
    files.write_json(path, (files.read_json(path) if path.exists() else {}) | {name: figures})
    print(section, name, json.dumps(figures), flush=True)


def record_commands(section: str, commands: dict[str, list[Any]]) -> None:
    """Each command's time and peak memory."""
    runs = {name: timed(*command) for name, command in commands.items()}
    record(section, "commands", {name: {"seconds": r.seconds, "peak_mb": r.peak_mb} for name, r in runs.items()})
