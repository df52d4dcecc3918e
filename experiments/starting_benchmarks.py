"""The English model: training on from it, and typing with it beside distilgpt2 and Kneser-Ney.

`typing` needs `pip install "transformers<5"`, and downloads distilgpt2.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from measuring import LM, pick, record, record_commands, standard_seconds, train
from using_benchmarks import suggestion_microseconds

import lm
from lm.inference import ngrams
from lm.text import words as rule
from lm.text.vocabulary import END, words_of

Suggester = Callable[[str, str], list[str]]  # three words, from the text so far and the letters typed of the next

_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")
_TYPED = 6_000  # characters
_CONTEXT = 256  # distilgpt2 sees between this many tokens and twice as many


def english(options: argparse.Namespace, scratch: Path) -> None:
    standard = standard_seconds(options.ptb)
    for corpus in options.corpora:
        run = train(folder := scratch / f"english_{corpus.stem}", f"data.path={corpus}", "init_from=english")
        cached = lm.Predictor.load(folder).evaluate(folder / "val.txt", cache=True).bits_per_character
        names = ("seconds", "peak_mb", "init_val_bits_per_character", "val_bits_per_character", "epochs")
        record("english", corpus.stem, pick(run, *names) | {"with_cache": round(cached, 4), "T": standard})
    text = (scratch / f"english_{options.corpora[0].stem}" / "val.txt").read_text()[:3000]
    record("english", "suggestion_microseconds", suggestion_microseconds(lm.Predictor.load("english"), text))
    commands = {"import_torch": [sys.executable, "-c", "import torch"], "predict": [*LM, "predict", "english", "it"]}
    record_commands("english", commands)


def typing(options: argparse.Namespace, scratch: Path) -> None:
    """One typist for all models, on the start of the first corpus's held-out text."""
    corpus, folders = options.corpora[0], {}
    for name, start in (("from_scratch", "null"), ("from_english", "english")):
        if not (folder := scratch / f"{'english' if start == 'english' else 'default'}_{corpus.stem}").exists():
            train(folder, f"data.path={corpus}", f"init_from={start}")
        folders[name] = folder
    text = " ".join(map(rule.normalize, (folders["from_scratch"] / "val.txt").read_text().split()))[:_TYPED]
    suggesters = {name: _own(model) for name, model in (folders | {"english": "english"}).items()}
    for name, suggester in (suggesters | {"kneser_ney": _kneser_ney(corpus), "distilgpt2": _distilgpt2()}).items():
        record("english", f"typing_{name}", _typed(text, suggester))


def _typed(text: str, suggest: Suggester) -> dict[str, float]:
    """Taking a suggestion costs a key, and brings the space after the word."""
    saved, times = 0, []
    for word in _WORD.finditer(text):
        for length in range(len(word[0])):
            start = time.perf_counter()
            offered = suggest(text[: word.start()], word[0][:length])
            times.append(time.perf_counter() - start)
            if word[0] in offered:
                saved += len(word[0]) + text.startswith(" ", word.end()) - length - 1
                break
    return {"keystroke_savings": round(saved / len(text), 3), "milliseconds": round(1e3 * float(np.mean(times)), 2)}


def _own(model: Path | str) -> Suggester:
    session = lm.Predictor.load(model).session()
    return lambda before, letters: [each.word for each in session.suggest(before + letters)]


def _filtered(ranked: Callable[[str], list[str]]) -> Suggester:
    """From a model that ranks its words once for each context."""
    last: dict[str, list[str]] = {}

    def suggest(before: str, letters: str) -> list[str]:
        if before not in last:
            last.clear()
            last[before] = ranked(before)
        fitting: Iterator[str] = (word for word in last[before] if word.startswith(letters))
        return [word for word, _ in zip(fitting, range(3), strict=False)]

    return suggest


def _kneser_ney(path: Path) -> Suggester:
    """On the same training text, with every word kept, each in its usual case or opening a sentence."""
    corpus = lm.TextDataModule(path, min_count=1).corpus
    codec, entries = corpus.codec, len(corpus.codec.vocabulary)
    levels, every = list(ngrams.levels(words_of(corpus.train), entries, 5)), np.arange(entries)
    usual = list(map(rule.written, codec.vocabulary.words, codec.orthography.logits[:, 1:].argmax(axis=1), strict=True))
    is_word = np.array([bool(_WORD.fullmatch(word)) for word in usual])

    def ranked(before: str) -> list[str]:
        ids = words_of(np.array(codec.encode_prompt(before[-200:] + "A")[:-1]))
        query = np.append(ids[np.flatnonzero(ids == END)[-1] + 1 :][-4:], END)
        chances = ngrams.probabilities(levels, query, 1 / entries, every[:, None].repeat(len(query), 1))[:, -1]
        order = np.argsort(-chances)
        return [rule.written(usual[entry], len(query) == 1) for entry in order[is_word[order]].tolist()]

    return _filtered(ranked)


def _distilgpt2() -> Suggester:
    """It offers the words that are one of its tokens, and reads only what is new since the last word."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    network = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    pieces = np.array(tokenizer.batch_decode([[index] for index in range(len(tokenizer))]), object)
    is_word = np.array([bool(_WORD.fullmatch(piece.removeprefix(" "))) for piece in pieces])
    spaced = np.array([piece.startswith(" ") for piece in pieces])
    words, first, read, past = np.array([piece.strip() for piece in pieces], object), 0, [], None

    @torch.inference_mode()
    def ranked(before: str) -> list[str]:
        nonlocal first, read, past
        ids = [tokenizer.bos_token_id, *tokenizer.encode(before.rstrip(" "), verbose=False)]
        if len(ids) - first > 2 * _CONTEXT or ids[: len(read)] != read or ids == read:
            first, read, past = max(len(ids) - _CONTEXT, 0), [], None
        output = network(torch.tensor([ids[len(read) or first :]]), past_key_values=past, logits_to_keep=1)
        read, past, order = ids, output.past_key_values, output.logits[0, -1].argsort(descending=True).numpy()
        return list(words[order[(is_word & (spaced == before.endswith(" ")))[order]]])

    return _filtered(ranked)
