"""The speed of preparing text and of training, and what each training technique buys."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measuring import LM, in_turns, pick, record, release, timed, train, yardstick
from using_benchmarks import seconds_of

import lm

_PREPARE = """
import sys, time
from lm.text.spec import CorpusSpec
from lm.text.corpus_cache import prepare_corpus
for _ in range(2):
    start = time.perf_counter()
    prepare_corpus(CorpusSpec.of(sys.argv[1]))
    print(round(time.perf_counter() - start, 3))
"""
_QUIET = ("report=false", "baseline=false")


def made_up_text(path: Path, words: int, vocabulary: int) -> Path:
    """Sentences of words drawn by Zipf's law, for sizes that no corpus at hand has."""
    random = np.random.default_rng(0)
    spellings = np.array(
        ["".join("bdfgklmnprstv"[int(d)] + "aeiou"[int(d) % 5] for d in str(n)) for n in range(vocabulary)], object
    )
    weights = 1 / (np.arange(vocabulary) + 3)
    text = spellings[random.choice(vocabulary, words, p=weights / weights.sum())]
    text += random.choice(np.array([" ", ", ", ". ", ".\n\n"], object), words, p=[0.87, 0.07, 0.05, 0.01])
    path.write_text("".join(text))
    return path


def text(options: argparse.Namespace, scratch: Path) -> None:
    corpora = [made_up_text(scratch / f"made_up_{size}M.txt", size * 10**6, 100_000) for size in (1, 10)]
    for corpus in (*options.corpora, *corpora):
        result = timed(sys.executable, "-c", _PREPARE, corpus)
        first, cached = map(float, result.output.split())
        record("text", corpus.stem, {"seconds": first, "cached": cached, "peak_mb": result.peak_mb})


def large(options: argparse.Namespace, scratch: Path) -> None:
    """Ten million words, with training cut to 40 s. The last corpus, or a made-up one."""
    corpus = options.corpora[-1] if options.corpora else made_up_text(scratch / "large.txt", 10**7, 100_000)
    cases = {"words": ("words", LM), "nltk": ("nltk", LM)}
    cases |= {"earlier": ("nltk", release(options.earlier))} if options.earlier else {}

    def measure(name: str) -> dict[str, Any]:
        tokenizer, command = cases[name]
        settings = f"data.path={corpus}", f"data.tokenizer={tokenizer}", "trainer.max_time=40"
        run = train(Path(tempfile.mkdtemp(prefix=f"large_{name}_", dir=scratch)), *settings, lm=command)
        return pick(run, "seconds", "peak_mb", "vocab_size", "tokens_per_second", "val_perplexity")

    for name, figures in in_turns(cases, measure, 3).items():
        record("text", f"large_{name}", figures)


def cores(options: argparse.Namespace, scratch: Path) -> None:
    """Four epochs of each core on the first corpus and 60 steps on the last, and the first model's speed."""
    small, large = options.corpora[0], options.corpora[-1]
    for core in ("lstm", "gru", "rnn", "transformer"):
        run = train(folder := scratch / core, f"data.path={small}", f"core={core}", "trainer.max_epochs=4")
        brief = "+trainer.max_steps=60", "data.val_fraction=0", *_QUIET
        on_large = train(scratch / f"{core}_large", f"data.path={large}", f"core={core}", *brief)
        model = lm.Predictor.load(folder)
        figures = pick(run, "seconds", "peak_mb", "tokens_per_second") | {
            "large": pick(on_large, "peak_mb", "tokens_per_second"),
            "generated_per_second": round(500 / seconds_of(lambda: model.generate("the", 500, seed=0))),  # noqa: B023
            "evaluated_per_second": round(model.evaluate(small).tokens / seconds_of(lambda: model.evaluate(small), 1)),  # noqa: B023
            "predict_seconds": timed(*LM, "predict", folder, "it was").seconds,
        }
        record("training", f"core_{core}", figures)


def _ptb_training_text(options: argparse.Namespace) -> tuple[str, ...]:
    return f"data.path={options.ptb / 'train.txt'}", "data.val_fraction=0", "data.tokenizer=whitespace"


def throughput(options: argparse.Namespace, scratch: Path) -> None:
    def speed(name: str, *overrides: str, steps: int = 300, **environment: str) -> int:
        run = train(scratch / name, *overrides, *_QUIET, f"+trainer.max_steps={steps}", **environment)
        return int(run["tokens_per_second"])

    ptb = _ptb_training_text(options)
    network = ("model.embedding_size=100", "model.hidden_size=150", "model.tie_weights=false", "model.dropout=0")
    speeds = {"yardstick": yardstick(options.ptb, "tutorial")["tokens_per_second"]}
    for layout in ("prefixes", "sentences"):
        speeds[layout] = speed(layout, *ptb, *network, f"data.layout={layout}", steps=200)
        speeds[f"{layout}_untuned"] = speed(
            f"{layout}_untuned", *ptb, "experiment=tutorial", f"data.layout={layout}", steps=100
        )
    record("training", "tutorial_network", speeds)

    corpus = (f"data.path={made_up_text(scratch / 'wide.txt', 2_000_000, 200_000)}", "data.val_fraction=0")
    record(
        "training",
        "vocabulary",
        {str(size): speed(f"v{size}", *corpus, f"data.max_vocab={size}", steps=150) for size in (10_000, 100_000)},
    )


def ablations(options: argparse.Namespace, scratch: Path) -> None:
    """Each technique taken away in turn: from `ptb_fast`, and from the defaults on the first corpus."""
    ptb = (
        "experiment=ptb_fast",
        f"data.path={options.ptb / 'train.txt'}",
        f"data.val_path={options.ptb / 'valid.txt'}",
    )
    studies = {
        "ptb_fast": (
            ptb,
            [
                "optimizer.name=adam",
                "loss.negatives=null",
                "model.tie_weights=false",
                "model.init=informed",
                "model.init=torch",
                "optimizer.schedule=constant",
            ],
        )
    }
    for corpus in options.corpora[:1]:
        changes = [
            "optimizer.name=adam",
            "loss.negatives=null",
            "model.dropout=0",
            "model.recurrent_dropout=0",
            "loss.activation_penalty=0",
            "optimizer.embedding_decay_scale=1",
            "optimizer.rare_word_decay=0",
            "optimizer.averaging=0",
            "model.input_noise=0",
            "model.init=tuned",
            "model.tie_weights=gated",
        ]
        studies[corpus.stem] = ((f"data.path={corpus}",), changes)
    for name, (base, changes) in studies.items():
        runs = {
            change or "all": train(scratch / f"ablation_{name}_{index}", *base, *_QUIET, *change.split())
            for index, change in enumerate(["", *changes])
        }
        record(
            "ablations", name, {change: pick(run, "val_perplexity", "train_seconds") for change, run in runs.items()}
        )
