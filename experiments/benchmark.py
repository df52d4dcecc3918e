"""Times training, text preparation and each inference feature, with peak memory.

    python experiments/benchmark.py --ptb PTB_FOLDER [PART...]

Each part runs the yardstick beside itself, and replaces its entries in experiments/results. Run nothing else
meanwhile. docs/performance.md explains the parts.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import starting_benchmarks
import training_benchmarks
import using_benchmarks
from measuring import AVX2, LM, in_turns, pick, record, release, standard_seconds, timed, train

DEFAULT_PARTS = ["ptb_fast", "small", "text", "inference", "throughput"]
_OF_A_PRESET = ["seconds", "train_seconds", "peak_mb", "parameters", "val_perplexity", "test_perplexity", "test_tokens"]


def preset(name: str, seeds: int = 1) -> Callable[[argparse.Namespace, Path], None]:
    def measure(options: argparse.Namespace, scratch: Path) -> None:
        before, runs = standard_seconds(options.ptb), []
        for seed in range(seeds):
            folder = scratch / f"{name}_{seed}"
            runs.append(train(folder, f"experiment={name}", f"data.path={options.ptb}", f"seed={seed}"))
        standard = (before + standard_seconds(options.ptb)) / 2
        figures = pick({key: statistics.median(run[key] for run in runs) for key in _OF_A_PRESET}, *_OF_A_PRESET)
        cached = using_benchmarks.perplexity(scratch / f"{name}_0", options.ptb / "test.txt", "--cache")
        extra = {"seeds": [round(run["test_perplexity"], 2) for run in runs], "with_cache_seed_0": cached}
        record(
            "presets",
            name,
            figures | extra | {"T": round(standard), "share_of_T": round(figures["seconds"] / standard, 4)},
        )

    return measure


def ptb_gpu(options: argparse.Namespace, scratch: Path) -> None:
    """Without the yardstick, which says nothing of a GPU."""
    run = train(scratch / "ptb_gpu", "experiment=ptb_gpu", f"data.path={options.ptb}")
    cached = using_benchmarks.perplexity(scratch / "ptb_gpu", options.ptb / "test.txt", "--cache")
    record("gpu", "ptb_gpu", pick(run, *_OF_A_PRESET, "epochs") | {"with_cache": cached})


def small(options: argparse.Namespace, scratch: Path) -> None:
    """The bundled FAQ, with and without its report, and the baseline's time on Penn Treebank."""
    standard = standard_seconds(options.ptb)
    seconds = {
        report: statistics.median(train(scratch / f"faq_{report}{i}", f"report={report}")["seconds"] for i in range(3))
        for report in ("true", "false")
    }
    record("training", "faq", {"T": standard, "seconds": seconds["true"], "without_report": seconds["false"]})
    python = timed(sys.executable, "-c", "import lm; lm.train()")
    record("training", "faq_from_python", {"seconds": python.seconds, "peak_mb": python.peak_mb})
    run = train(
        scratch / "kn", "experiment=ptb_fast", f"data.path={options.ptb}", "baseline=true", "+trainer.max_steps=1"
    )
    record("training", "kneser_ney", pick(run, "baseline_test_perplexity", "baseline_seconds") | {"T": standard})


def defaults(options: argparse.Namespace, scratch: Path) -> None:
    """Only `data.path` set, on each corpus."""
    standard = standard_seconds(options.ptb)
    for index, corpus in enumerate(options.corpora):
        run = train(scratch / f"default_{index}", f"data.path={corpus}")
        names = ("seconds", "peak_mb", "val_bits_per_character", "baseline_val_bits_per_character", "val_perplexity")
        gain = round(1 - run["val_bits_per_character"] / run["baseline_val_bits_per_character"], 3)
        words = len(corpus.read_text().split())
        record("defaults", corpus.stem, {"words": words} | pick(run, *names) | {"gain": gain, "T": standard})


def earlier(options: argparse.Namespace, scratch: Path) -> None:
    """The defaults beside those of an earlier release, on the tokens that both have."""
    for index, corpus in enumerate(options.corpora):
        runs = {
            name: train(scratch / f"{name}_{index}", f"data.path={corpus}", "data.tokenizer=nltk", lm=lm)
            for name, lm in (("earlier", release(options.earlier)), ("now", LM))
        }
        names = ("seconds", "peak_mb", "val_perplexity", "val_tokens", "vocab_size")
        record("earlier", corpus.stem, {name: pick(run, *names) for name, run in runs.items()})


def grid(options: argparse.Namespace, scratch: Path) -> None:
    """Twelve short cells that train six models, with the default launcher and with what it is measured against."""
    keys = "model.embedding_size=64,128 model.hidden_size=64,128,256 decoding=greedy,top_p trainer.max_epochs=4"
    grid = ["train", "-m", f"data.path={options.corpora[0]}", "data.tokenizer=nltk", *keys.split()]
    cases = {"default": [*LM, *grid], "basic": [*LM, *grid, "hydra/launcher=basic"]}
    cases |= {"earlier": [*release(options.earlier), *grid]} if options.earlier else {}
    medians = in_turns(cases, lambda name: {"seconds": timed(*cases[name]).seconds}, 3)
    record("sweeps", "short_grid", {name: figures["seconds"] for name, figures in medians.items()})


def kills(options: argparse.Namespace, scratch: Path) -> None:
    """Twenty runs, each killed at a random moment and resumed."""
    text = scratch / "part.txt"
    text.write_text("\n".join((options.ptb / "valid.txt").read_text().splitlines()[:1200]))
    settings = [f"data.path={text}", "trainer.max_epochs=3", "checkpoint_seconds=0.05", "report=false"]
    seconds = train(scratch / "unbroken", *settings)["seconds"]
    chance, moments, same = random.Random(0), [], 0
    for attempt in range(20):
        folder = scratch / f"killed_{attempt}"
        process = subprocess.Popen(
            [*LM, "train", f"hydra.run.dir={folder}", *settings], cwd=scratch, stdout=subprocess.DEVNULL
        )
        while not (folder / "run.json").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.8 * seconds))
        process.kill()
        process.wait()
        stages = {"model.onnx": "finishing", "checkpoints/last.ckpt": "training", "run.json": "starting"}
        moments.append(next(stage for name, stage in stages.items() if (folder / name).exists()))
        timed(*LM, "resume", folder)
        same += (folder / "model.onnx").read_bytes() == (scratch / "unbroken/model.onnx").read_bytes()
    record("faults", "kills", {"identical": same, "killed_while": {stage: moments.count(stage) for stage in moments}})


PARTS: dict[str, Callable[[argparse.Namespace, Path], None]] = {
    "ptb_fast": preset("ptb_fast", seeds=3),
    "ptb_good": preset("ptb_good"),
    "ptb_best": preset("ptb_best"),
    "ptb_gpu": ptb_gpu,
    "small": small,
    "defaults": defaults,
    "earlier": earlier,
    "grid": grid,
    "kills": kills,
    "text": training_benchmarks.text,
    "throughput": training_benchmarks.throughput,
    "large": training_benchmarks.large,
    "cores": training_benchmarks.cores,
    "ablations": training_benchmarks.ablations,
    "inference": using_benchmarks.inference,
    "writing": using_benchmarks.writing,
    "english": starting_benchmarks.english,
    "typing": starting_benchmarks.typing,
}


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: {' '.join(DEFAULT_PARTS)}"
    )
    parser.add_argument("--ptb", type=path, required=True, help="the folder with train.txt, valid.txt and test.txt")
    parser.add_argument("--corpora", type=path, nargs="+", default=[], help="text files, for the parts that take them")
    parser.add_argument(
        "--earlier", type=path, help="a checkout of an earlier release with its .venv, to measure beside"
    )
    parser.add_argument("--keep", type=path, help="a new folder for the runs, which are otherwise deleted")
    parser.add_argument("--avx2", action="store_true", help="hold the libraries to AVX2, as on a CPU without bf16")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part: {min(unknown)}")
    os.environ.update(AVX2 if options.avx2 else {})
    if options.keep:
        options.keep.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts or DEFAULT_PARTS:
            PARTS[part](options, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
