"""One object for everything that a trained model does."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from lm.errors import UserError, require, require_text
from lm.inference import cache as neural_cache
from lm.inference import decoding as strategies
from lm.inference import model_file
from lm.inference.completing import Completion
from lm.inference.decoding import Strategy
from lm.inference.engine import Engine, Prediction
from lm.inference.evaluation import Evaluation, evaluate, whole_log_probabilities
from lm.inference.hypotheses import OPEN_ENDED_WORDS, Hypotheses
from lm.inference.keystrokes import TokenTypist, saved_as_typed
from lm.inference.model_file import ModelInfo
from lm.inference.offering import Offers
from lm.inference.reader import Reader
from lm.inference.scoring import LineScore, score_batch
from lm.inference.session import OpenSession, TypingSession
from lm.inference.suggesting import Lexicon, Suggestion
from lm.inference.writing import Writer
from lm.machine import require_memory
from lm.text.reading import TextSource
from lm.text.sources import list_files
from lm.text.vocabulary import END, UNKNOWN, Encoded, Ids, Unknown, forms_of, words_of
from lm.text.words import ATTACHED, Kind

MAX_WORDS = 100_000
MAX_SAMPLES = 10_000
MAX_WORDS_IN_ALL = 10_000_000
_LINES_PER_BATCH = 512
_RECENT = 30  # tokens that settle how a word ends


@dataclass(frozen=True)
class Sample:
    text: str
    log_probability: float


class Predictor:
    def __init__(self, engine: Engine, info: ModelInfo) -> None:
        self.engine, self.info, self.codec = engine, info, info.codec
        self._lexicon = Lexicon(info.codec.vocabulary)
        self.writer = Writer(self.codec.vocabulary, self.codec.orthography) if self.codec.orthography else None

    @classmethod
    def load(cls, model: str | Path, *, threads: int | None = None) -> Predictor:
        """Open a run folder or a `model.onnx`."""
        path = model_file.locate(model)
        require_memory(3 * path.stat().st_size, f"Loading {path}", "Is it a model file?")
        return cls(*model_file.deserialize(path.read_bytes(), path, threads))

    def next_words(self, prompt: str, k: int = 5, *, starts_with: str = "", cache: bool = False) -> list[Suggestion]:
        """The likeliest next words and signs, with the model's own probabilities. `<eos>` ends the sequence."""
        require("k", k, 1, whole=True)
        beginning = require_text("starts_with", starts_with).strip()
        return self.session(cache=cache).next_words(require_text("A prompt", prompt), k, beginning)

    def complete(self, prompt: str, min_probability: float = 0.5, *, cache: bool = False) -> list[Completion]:
        """The rest of the phrase, as far as the model is that sure of it: best first, and maybe nothing."""
        return self.session(cache=cache).complete(require_text("A prompt", prompt), min_probability)

    def unknown_words(self, text: str) -> list[str]:
        """The words of `text`, as typed, that are outside the vocabulary."""
        tokens = self.codec.typed_tokens(text)
        ids = self.codec.vocabulary.ids(token.text for token in tokens)
        return list(dict.fromkeys(text[t.start : t.end] for t, i in zip(tokens, ids, strict=True) if i == UNKNOWN))

    def generate(
        self,
        prompt: str = "",
        words: int | None = None,
        decoding: Strategy | str | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> str:
        """`prompt` continued to the end of its sequence, or by `words` tokens.

        `decoding` is a strategy or its name, and `options` are its settings, such as `temperature=0.7`.
        """
        return self.generate_many(prompt, 1, words, decoding, seed, **options)[0]

    def generate_many(
        self,
        prompt: str,
        samples: int,
        words: int | None = None,
        decoding: Strategy | str | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> list[str]:
        """Several continuations in one batch. Beam search gives its best ones, best first."""
        found = self._continuations(prompt, samples, words, decoding, seed, options)
        return [self.codec.decode(ids, prompt) for ids in found]

    def generate_scored(
        self,
        prompt: str,
        samples: int = 1,
        words: int | None = None,
        decoding: Strategy | str | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> list[Sample]:
        """`generate_many`, with the log-probability that the model gives to what follows the prompt."""
        unknown = Unknown()
        start, result = self.codec.ids(self.codec.typed_tokens(prompt), unknown), []
        for ids in self._continuations(prompt, samples, words, decoding, seed, options):
            text = Encoded(np.array([*start, *ids, END]), unknown.words)
            predictions = list(map(Prediction.without_distributions, self.engine.predictions(text.ids)))
            values = whole_log_probabilities(predictions, self.writer.traits(text) if self.writer else None)
            result.append(Sample(self.codec.decode(ids, prompt), float(values[len(start) : -1].sum())))
        return result

    def _continuations(
        self,
        prompt: str,
        samples: int,
        words: int | None,
        decoding: Strategy | str | None,
        seed: int | None,
        options: dict[str, Any],
    ) -> list[list[int]]:
        if isinstance(decoding, Strategy):
            strategy = strategies.select(decoding, **options)
        else:
            strategy = strategies.select(self.info.decoding, decoding, **options)
        require("samples", samples, 1, MAX_SAMPLES, whole=True)
        if seed is not None:
            require("seed", seed, 0, whole=True)
        if words is not None:
            require("words", words, 0, MAX_WORDS, whole=True)
        ids, rows = self.codec.encode_prompt(prompt), max(samples, getattr(strategy, "beams", 1))
        if rows * (words or OPEN_ENDED_WORDS) > MAX_WORDS_IN_ALL:
            raise UserError(f"Words times samples or beams must not exceed {MAX_WORDS_IN_ALL:,}. Ask for fewer.")
        row_bytes = 24 * (self.engine.vocabulary_size + len(ids)) + 4 * sum(p.nbytes for p in self.engine.fresh_state())
        require_memory(rows * row_bytes, "This batch", "Ask for fewer at once.")
        if words == 0:
            return [[]] * samples
        hypotheses = Hypotheses(self.engine, ids, words, strategy.no_repeat, self.writer, prompt[-1:].isspace())
        found = strategy.decode(hypotheses, samples, np.random.default_rng(seed))
        return [each + self._rest_of_word([*ids, *each]) for each in found]

    def _rest_of_word(self, ids: list[int]) -> list[int]:
        """So that a text which is cut off ends with `don't`, and not with `don` or `don'`."""
        if not self.writer or ids[-1] == END:
            return []
        joiners, last = self.writer.orthography.joiners, words_of(ids[-1])
        dangling = last in joiners.values() and forms_of(ids[-1]) % 2 == ATTACHED and words_of(ids[-2]) in joiners
        if not dangling and last not in joiners:
            return []
        greedy = Hypotheses(self.engine, [END, *ids[1:][-_RECENT:]], 2 - dangling, 0, self.writer)
        (rest,) = strategies.Greedy().decode(greedy, 1, np.random.default_rng(0))
        joined = all(forms_of(each) % 2 == ATTACHED for each in rest) and (
            dangling or words_of(rest[0]) == joiners[last]
        )
        return rest if joined and self.writer.kinds[words_of(rest[-1])] == Kind.LETTERS else []

    def score(self, lines: Iterable[str] | str) -> list[LineScore]:
        """Each line's log-probability and each token's surprisal."""
        return list(self.iter_scores([lines] if isinstance(lines, str) else lines))

    def iter_scores(self, lines: Iterable[str]) -> Iterator[LineScore]:
        """`score` for any number of lines, in constant memory."""
        remaining = (require_text("Each line", line).rstrip("\r\n") for line in lines)
        while batch := list(islice(remaining, _LINES_PER_BATCH)):
            yield from score_batch(self.engine, self.codec, self.writer, batch)

    def evaluate(
        self,
        path: str | Path,
        *,
        cache: bool = False,
        keystrokes: bool = False,
        encoding: str = "auto",
        column: str | int | None = None,
    ) -> Evaluation:
        """Exact figures on a file or a folder, read as the model's corpus was."""
        if not isinstance(path, str | os.PathLike):
            raise UserError(f"evaluate takes the path of one file or folder, not a {type(path).__name__}.")
        paths = [path] if str(path) == "-" else list_files(Path(path).expanduser())
        sources = [TextSource(each, encoding, column, self.codec.reading, one_of_many=len(paths) > 1) for each in paths]
        texts, unknown = [list(self.codec.sequences(source.lines())) for source in sources], Unknown()
        encoded = [ids for file in texts if len(ids := self.codec.encode_sequences(file, unknown))]
        if not encoded:
            raise UserError(f"{sources[0].name} holds no words. Give a file with text in it.")
        if keystrokes and not self.writer:
            typist = TokenTypist(self._lexicon, chain.from_iterable(map(self.codec.tokenizer.tokens, chain(*texts))))
            result = evaluate(typist.watching(self.predictions(encoded, cache)))
            return replace(result, keystroke_savings=typist.savings)
        result = self.measure(encoded, unknown.words, cache)
        return replace(result, keystroke_savings=self._savings(encoded, unknown.words, cache)) if keystrokes else result

    def measure(self, files: Sequence[Ids], unknown: Sequence[str] = (), cache: bool = False) -> Evaluation:
        """Exact figures on encoded files. Bits need the `unknown` words' spellings, and a text that kept its case."""
        traits = None
        if self.writer and not self.codec.lowercase:
            traits = self.writer.traits(Encoded(np.concatenate(files), unknown), cache * self.info.cache.window)
        return evaluate(self.predictions(files, cache), traits)

    def _savings(self, files: Sequence[Ids], unknown: Sequence[str], cache: bool) -> float:
        writer = self.writer
        assert writer
        saved = sum(
            saved_as_typed(
                ids.tolist(),
                self.codec.written(ids.tolist(), unknown),
                Reader(self.engine, self.info.cache if cache else None),
                lambda position: Offers(self.engine, writer, self._lexicon, position, unknown),
            )
            for ids in files
        )
        return saved / int(writer.traits(Encoded(np.concatenate(files), unknown)).characters.sum())

    def predictions(self, files: Iterable[Ids], cache: bool = False) -> Iterator[Prediction]:
        """The distribution before every token of these encoded files. Each starts afresh."""
        for ids in files:
            plain = self.engine.predictions(ids)
            yield from neural_cache.with_cache(plain, self.info.cache, self.engine.threads) if cache else plain

    def session(self, *, cache: bool = True) -> TypingSession:
        """Suggestions for a text as it is typed; with `cache` they adapt to it."""
        if self.writer:
            return OpenSession(self.engine, self.info, self._lexicon, cache, self.writer)
        return TypingSession(self.engine, self.info, self._lexicon, cache)
