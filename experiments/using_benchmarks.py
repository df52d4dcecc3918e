"""The speed of each inference feature, from Python and from the command line."""

import argparse
import json
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from measuring import LM, in_turns, record, record_commands, timed, train, yardstick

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


def suggestion_microseconds(model: lm.Predictor, text: str, start: int = 0, method: str = "suggest") -> dict[str, int]:
    """As `text` is typed from `start`: the mean over all keys, and over those that end a word."""
    offer = getattr(model.session(), method)
    offer(text[:start])
    times = [seconds_of(lambda: offer(text[:end]), 1) for end in range(start + 1, len(text))]  # noqa: B023
    after_space = [t for t, key in zip(times, text[start:], strict=False) if key == " "]
    return {"mean": round(1e6 * statistics.fmean(times)), "new_word": round(1e6 * statistics.fmean(after_space))}


def writing(options: argparse.Namespace, scratch: Path) -> None:
    """What an open vocabulary adds, with a default model of the first corpus. The last one serves as a large input."""
    corpus, large = options.corpora[0], options.corpora[-1]
    train(folder := scratch / "writing", f"data.path={corpus}")
    model, held_out = lm.Predictor.load(folder), (folder / "val.txt").read_text()
    figures = {each: suggestion_microseconds(model, held_out[:3000], 0, each) for each in ("suggest", "complete")}
    session, right = model.session(), []
    for end in range(1, len(held_out)):
        if found := session.complete(held_out[:end]):
            right.append(held_out.replace("\n", " ").startswith(found[0].text, end))
    results = {cache: model.evaluate(folder / "val.txt", cache=cache, keystrokes=True) for cache in (False, True)}
    for name in ("bits_per_character", "perplexity", "keystroke_savings"):
        figures[name] = {"plain": getattr(results[False], name), "cache": getattr(results[True], name)}
    record("writing", "typing", figures | {"completions": len(right), "right": round(statistics.fmean(right), 3)})

    chance, nonsense = random.Random(0), {size: scratch / f"nonsense_{size}.txt" for size in (20_000, 200_000)}
    for size, path in nonsense.items():
        words = ["".join(chance.choices("qwxzjkvb", k=7)) + " \n"[index % 10 == 9] for index in range(size)]
        path.write_text("".join(words))
    (table := scratch / "items.csv").write_text("item,text\n1,It was the best of times.\n")
    commands = {
        "import_torch": [sys.executable, "-c", "import torch"],
        "predict": [*LM, "predict", folder, "it was the"],
        "complete": [*LM, "complete", folder, "it was the"],
        "score_csv_one_line": [*LM, "score", folder, table, "--csv"],
        "score_csv_large": [*LM, "score", folder, large, "--csv"],
        "evaluate_large": [*LM, "evaluate", folder, large],
        "evaluate_large_cache": [*LM, "evaluate", folder, large, "--cache"],
        "keystrokes": [*LM, "evaluate", folder, folder / "val.txt", "--keystrokes", "--cache"],
        "keystrokes_english": [*LM, "evaluate", "english", folder / "val.txt", "--keystrokes", "--cache"],
        "evaluate_large_english": [*LM, "evaluate", "english", large],
        "evaluate_large_english_cache": [*LM, "evaluate", "english", large, "--cache"],
        "compare": [*LM, "compare", folder, "english", "--on", folder / "val.txt"],
        "compare_large": [*LM, "compare", folder, "english", "--on", large],
    } | {f"evaluate_{size}_unknown": [*LM, "evaluate", folder, path] for size, path in nonsense.items()}
    calls = {
        "complete": "complete('it was the')",
        "evaluate_large": "evaluate(sys.argv[2])",
        "score_large": "score(open(sys.argv[2]))",
    }
    for name, call in calls.items():
        program = f"import sys, lm; lm.Predictor.load(sys.argv[1]).{call}"
        commands[f"python_{name}"] = [sys.executable, "-c", program, folder, large]
    record_commands("writing", commands)


def inference(options: argparse.Namespace, scratch: Path) -> None:
    folder, test = scratch / "ptb_fast_0", options.ptb / "test.txt"
    if not folder.exists():
        train(folder, "experiment=ptb_fast", f"data.path={options.ptb}")
    _from_python(lm.Predictor.load(folder), test, options.ptb)
    _from_the_command_line(folder, test, options.ptb / "train.txt", scratch)


def _from_python(model: lm.Predictor, test: Path, ptb: Path) -> None:
    sampling = yardstick(ptb, "sample")["words_per_second"]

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
        typing[name] = suggestion_microseconds(model, "\n".join(lines)[: start + 3000], start)
    record("inference", "suggestion_microseconds", typing)

    standard, tokens = yardstick(ptb, "standard")["tokens_per_second"], model.evaluate(test).tokens
    jobs = {
        "score": lambda: model.score(lines),
        "evaluate": lambda: model.evaluate(test),
        "evaluate_cache": lambda: model.evaluate(test, cache=True),
        "evaluate_keystrokes": lambda: model.evaluate(test, keystrokes=True),
    }
    medians = in_turns(jobs, lambda name: {"seconds": seconds_of(jobs[name], 1)}, 7)
    speeds = {name: round(tokens / figures["seconds"]) for name, figures in medians.items()}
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
    record_commands("inference", commands)
    models = {"fp32": folder / "model.onnx", "int8": small}
    record(
        "inference",
        "files",
        {n: {"bytes": p.stat().st_size, "perplexity": perplexity(p, test)} for n, p in models.items()},
    )
