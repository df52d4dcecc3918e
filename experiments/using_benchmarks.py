"""The speed of each inference feature, from Python and from the command line, with the `ptb_fast` model."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from measuring import LM, record, timed, train, yardstick

import lm


def perplexity(model: Path, text: Path, *flags: str) -> float:
    return round(json.loads(timed(*LM, "evaluate", model, text, "--json", *flags).output)["perplexity"], 2)


def seconds_of(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def inference(options: argparse.Namespace, scratch: Path) -> None:
    folder, test = scratch / "ptb_fast_0", options.ptb / "test.txt"
    if not folder.exists():
        train(folder, "experiment=ptb_fast", f"data.path={options.ptb}")
    _from_python(lm.Predictor.load(folder), test, options.yardstick)
    _from_the_command_line(folder, test, options.ptb / "train.txt", scratch)


def _from_python(model: lm.Predictor, test: Path, script: Path) -> None:
    sampling = yardstick(script, "sample")["words_per_second"]

    def words_per_second(words: int, samples: int, strategy: object) -> int:
        return round(words * samples / seconds_of(lambda: model.generate_many("the", samples, words, strategy, 0)))

    speeds = {
        "sample_20_words": words_per_second(20, 1, lm.Temperature(1)),
        "sample": words_per_second(2000, 1, lm.Temperature(1)),
        "sample_32": words_per_second(200, 32, lm.Temperature(1)),
        "top_k": words_per_second(2000, 1, lm.TopK()),
        "top_p": words_per_second(2000, 1, lm.TopP()),
        "greedy": words_per_second(2000, 1, lm.Greedy()),
        "greedy_no_repeat": words_per_second(2000, 1, lm.Greedy(no_repeat=3)),
        "beam_5": words_per_second(500, 1, lm.Beam()),
    }
    record("inference", "words_per_second", {"yardstick": sampling} | speeds)

    lines = test.read_text().splitlines()
    typing = {"yardstick_word": round(1e6 / sampling)}
    for name, start in (("new_text", 0), ("after_10000_words", 60_000)):
        text, session, times = "\n".join(lines)[: start + 3000], model.session(), []
        session.suggest(text[:start])
        for end in range(start + 1, len(text)):
            times.append(seconds_of(lambda: session.suggest(text[:end]), 1))  # noqa: B023
        after_space = [t for t, key in zip(times, text[start:], strict=False) if key == " "]
        typing |= {
            name: round(1e6 * statistics.fmean(times)),
            f"{name}_new_word": round(1e6 * statistics.fmean(after_space)),
        }
    record("inference", "suggestion_microseconds", typing)

    standard, tokens = yardstick(script, "standard")["tokens_per_second"], model.evaluate(test).tokens
    jobs = {
        "score": lambda: model.score(lines),
        "evaluate": lambda: model.evaluate(test),
        "evaluate_cache": lambda: model.evaluate(test, cache=True),
        "evaluate_keystrokes": lambda: model.evaluate(test, keystrokes=True),
    }
    speeds = {name: round(tokens / seconds_of(job, 1)) for name, job in jobs.items()}
    record("inference", "tokens_per_second", {"yardstick": standard} | speeds)


def _from_the_command_line(folder: Path, test: Path, large: Path, scratch: Path) -> None:
    line, small = scratch / "line.txt", scratch / "int8.onnx"
    line.write_text("the company said\n")
    commands = {
        "import_torch": [sys.executable, "-c", "import torch"],
        "help": [*LM, "--help"],
        "train_help": [*LM, "train", "--help"],
        "predict": [*LM, "predict", folder, "the company said"],
        "generate_20": [*LM, "generate", folder, "the", "--words", 20, "--top-p", 0.9],
        "generate_20000": [*LM, "generate", folder, "the", "--words", 20_000, "--top-p", 0.9],
        "score_one_line": [*LM, "score", folder, line],
        "score_82k_tokens": [*LM, "score", folder, test],
        "score_930k_tokens_json": [*LM, "score", folder, large, "--json"],
        "evaluate_82k_tokens": [*LM, "evaluate", folder, test],
        "export_int8": [*LM, "export", folder, small, "--int8"],
        "report": [*LM, "report", folder],
    }
    results = {name: timed(*command) for name, command in commands.items()}
    record("inference", "commands", {name: {"seconds": r.seconds, "peak_mb": r.peak_mb} for name, r in results.items()})
    models = {"fp32": folder / "model.onnx", "int8": small}
    record(
        "inference",
        "files",
        {n: {"bytes": p.stat().st_size, "perplexity": perplexity(p, test)} for n, p in models.items()},
    )
