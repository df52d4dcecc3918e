"""Turning the tokens of private strings into the unknown word, whatever the tokeniser."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby

import numpy as np

from lm.text import privacy
from lm.text.codec import TextCodec
from lm.text.counting import TokenTable
from lm.text.texts import Texts
from lm.text.tokenizing import normalize
from lm.text.vocabulary import UNKNOWN, Ids, Vocabulary, sequence_bounds

_BLANK = 0xF0000  # the first of Unicode's characters for private use


def without_private(table: TokenTable, ids: Ids, texts: Texts) -> tuple[Ids, int]:
    """The `ids` that `table` gave `texts`, masked token for token, and the number of different strings masked."""
    ids, starts = ids.copy(), sequence_bounds(ids)[0]
    strings: set[str] = set()
    secrets: set[str] = set()
    for indices in _suspects(table, ids, starts, texts):
        lines = [_normalized(table, texts[index]) for index in indices]
        text, offsets = "\n".join(lines), list(accumulate((len(line) + 1 for line in lines), initial=0))
        hidden, touched = bytearray(len(text)), set[int]()
        for start, end, labelled in privacy.private_spans(text):
            if not any(hidden[start:end]):
                strings.add("".join(text[start:end].split()))
            if labelled:
                secrets.update(filter(privacy.is_distinctive, table.tokenizer.tokens(text[start:end])))
            hidden[start:end] = b"\1" * (end - start)
            touched.update(range(bisect(offsets, start) - 1, bisect(offsets, end - 1)))
        for line in touched:
            found = _hidden_tokens(table, texts[indices[line]], hidden[offsets[line] : offsets[line + 1]])
            ids[starts[indices[line]] + np.fromiter(found, int)] = UNKNOWN
    if secrets:  # also where they stand without their label
        ids[np.array([table.tokenizer.fold(token) in secrets for token in table.spellings])[ids]] = UNKNOWN
    return ids, len(strings)


def without_private_words(codec: TextCodec) -> tuple[TextCodec, list[int]]:
    """For a model that was let learn private strings: a blank in each one's place, and their entries."""

    def is_private(word: str) -> bool:
        return len(word) > 5 and not (word.isalpha() and len(word) < 20) and any(privacy.private_spans(word))

    words, forms = list(codec.vocabulary.words), list(codec.vocabulary.forms)
    entries = [entry for entry, form in enumerate(forms) if is_private(form)]
    for number, entry in enumerate(entries):
        words[entry] = forms[entry] = chr(_BLANK + number)
    if own := codec.orthography:
        rare = {word: count for word, count in zip(own.rare, own.rare_counts, strict=True) if not is_private(word)}
        latest = [word for word in own.latest if not is_private(word)]
        own = replace(own, rare=list(rare), rare_counts=list(rare.values()), latest=latest)
    return replace(codec, vocabulary=Vocabulary(words, forms), orthography=own), entries


def _suspects(table: TokenTable, ids: Ids, starts: Ids, texts: Texts) -> Iterator[list[int]]:
    """The sequences worth a search. Neighbours come together, since a number may be wrapped from one to the next."""
    hints = np.zeros(len(table.spellings), bool)
    for run, numbers in table.items():
        if numbers and privacy.HINT.search(normalize(run).lower()):
            hints[max(memoryview(numbers).cast("i"))] = True  # the token met last, and so likely the rarest
    marked = np.logical_or.reduceat(hints[ids], starts)
    for index in np.flatnonzero(marked[:-1]).tolist():
        marked[index + 1] |= texts[index + 1][0].isdigit()
    hinted = np.flatnonzero(marked).tolist()
    for _, group in groupby(enumerate(hinted), key=lambda pair: pair[1] - pair[0]):
        yield [index for _, index in group]


def _normalized(table: TokenTable, text: str) -> str:
    """One space between any two runs."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text
    return " ".join(map(table.tokenizer.normalize, text.split()))


def _hidden_tokens(table: TokenTable, text: str, hidden: bytearray) -> Iterator[int]:
    token = start = 0
    for run in text.split():
        end = start + len(table.tokenizer.normalize(run))
        if any(hidden[start:end]):
            for index, piece in enumerate(table.tokenizer.pieces(run)):
                if any(hidden[start : start + len(piece)]):
                    yield token + index
                start += len(piece)
        token, start = token + len(memoryview(table[run]).cast("i")), end + 1
