"""What ends a sequence: the end of a line, or the end of a sentence."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal

import regex

from lm.text.tokenizing import is_abbreviation, normalize

Unit = Literal["line", "sentence"]

LONGEST_SEQUENCE = 10_000  # characters; a longer one is cut at a space, which keeps every later step linear
_PARAGRAPH_BYTES = 200  # no wrapped line is this long
_SAMPLE_LINES = 4_000

_CLOSERS = "\"'”’»«“)\\]_*"
_STOP = re.compile(  # it opens with one set of characters, for which the engine can scan
    rf"[.?!।؟。！？](?:(?<=[.?!।؟])(?<![.?!].)([.?!।؟]*+)([{_CLOSERS}]*+)(?:\s+|$)|(?<=[。！？])[。！？]*+[”’」』）]*+\s*)"
)
_WIDE_STOP = r"[\p{Sentence_Terminal}&&[\u3000-\u303f\ufe10-\uffef]]"  # no space follows these
_ANY_STOP = regex.compile(
    rf"""\p{{Sentence_Terminal}} (?: (?<={_WIDE_STOP}) {_WIDE_STOP}*+ [\p{{Pe}}\p{{Pf}}]*+ \s*
        | (?<!\p{{Sentence_Terminal}}.) (\p{{Sentence_Terminal}}*+)
          ((?: [\p{{Pe}}\p{{Quotation_Mark}}_*] | \s»(?!\S) )*+) (?:\s+|$) )""",
    regex.VERBOSE | regex.V1,
)
_INITIAL = regex.compile(r"(?r)(?<![\w'’])(?!I)\p{Lu}")
_MARKER = re.compile(r"<\|[^\s|<>]{1,40}\|>")  # such as <|endoftext|>
_WORD_BEFORE = re.compile(r"[\w.'’-]*$")
_PIECE = re.compile(rf".{{1,{LONGEST_SEQUENCE}}}(?:\s|$)|.{{{LONGEST_SEQUENCE}}}", re.DOTALL)
_BROKEN_AT_HYPHEN = re.compile(r"(?<=\w-)\n(?=\w)")


def sentence_ends(text: str, any_script: bool = False) -> Iterator[int]:
    """The offset after each sentence's closing marks and the space that follows them.

    `any_script` is the rule of the `words` tokeniser. The others keep theirs, under which their models were trained.
    """
    for stop in (_ANY_STOP if any_script and not text.isascii() else _STOP).finditer(text):
        if (closers := stop[2]) is not None:
            marks = text[stop.start() : stop.end(1)]
            if marks.endswith("..") or (closers and text[stop.end() : stop.end() + 1].islower()):
                continue  # a pause, or: 'Is it?' said Filby
            before = text[max(0, stop.start() - 12) : stop.start()].rpartition(" ")[2]
            if marks == "." and (_is_abbreviated(before) or (any_script and _INITIAL.match(before))):
                continue
        yield stop.end()


@functools.lru_cache(maxsize=1 << 12)
def _is_abbreviated(text: str) -> bool:
    word = _WORD_BEFORE.search(text)
    return word is not None and is_abbreviation(normalize(word[0]).rpartition("--")[2].lstrip("'"))


def sequence_spans(text: str, unit: Unit, is_open: bool) -> list[tuple[int, int]]:
    """The sequences of typed text, such as a prompt. The last one is still open."""
    ends = [match.span() for match in re.finditer("\n" if unit == "line" else r"\n[^\S\n]*\n", text)]
    ends += [match.span() for match in _MARKER.finditer(text) if is_open]
    ends += [(end, end) for end in sentence_ends(text, is_open)] if unit == "sentence" else []
    spans, start = [], 0
    for end, after in sorted(ends):
        spans.append((start, max(start, end)))
        start = max(start, after)
    return [*spans, (start, len(text))]


def sequences(lines: Sequence[str], unit: Unit, is_open: bool = False) -> Iterator[str]:
    """A file's lines as the texts of its sequences."""
    blocks = lines if unit == "line" or _has_paragraph_lines(lines) else _unwrapped(_single_spaced(lines))
    for block in blocks:
        for part in _MARKER.split(block) if is_open and "<|" in block else (block,):
            ends = () if unit == "line" else sentence_ends(part, is_open)
            for text in (part[start:end] for start, end in pairwise([0, *ends, len(part)])):
                for piece in _PIECE.findall(text) if len(text) > LONGEST_SEQUENCE else (text,):
                    if stripped := piece.strip():
                        yield stripped


def _unwrapped(lines: Sequence[str]) -> Iterator[str]:
    for filled, block in groupby(map(str.strip, lines), key=bool):
        if filled:
            yield _BROKEN_AT_HYPHEN.sub("", "\n".join(block)).replace("\n", " ")


def detect_unit(files: Sequence[Sequence[str]], is_open: bool = False) -> Unit:
    """`sentence` where most of the text is prose, hard-wrapped or a paragraph to a line."""
    balance = sum(
        sum(map(len, lines)) * (1 if _is_prose(_single_spaced(lines), any_script=is_open) else -1) for lines in files
    )
    return "sentence" if balance > 0 else "line"


def _single_spaced(lines: Sequence[str]) -> Sequence[str]:
    """Wrapped prose without the blank line after each of its lines; any other text as it is."""
    if (
        len(sample := _sample(lines)) < 3
        or sum(bool("".join(lines[i + 1 : i + 2]).strip()) for i in sample) > len(sample) / 10
    ):
        return lines
    closed = [line for before, line in pairwise(["", *lines]) if line.strip() or not before.strip()]
    # Wrapping has a hard margin, which tells it from a list of short paragraphs.
    return closed if not _has_paragraph_lines(closed) and _is_prose(closed, margin=0.98) else lines


def _is_prose(lines: Sequence[str], margin: float = 0.9, any_script: bool = False) -> bool:
    pairs = [(lines[i].rstrip(), "".join(lines[i + 1 : i + 2]).strip()) for i in _sample(lines)]
    if not pairs:
        return False
    inner_stops = sum(
        end < len(line) for line, _ in pairs for end in sentence_ends(line[:LONGEST_SEQUENCE], any_script)
    )
    if _has_paragraph_lines(lines):
        return inner_stops >= len(pairs) / 2
    # Wrapping fills each line until the next word does not fit, wherever the sentence has got to.
    inside = [(line, following) for line, following in pairs if following]
    width = sorted(len(line) for line, _ in pairs)[int(len(pairs) * margin)]
    wrapped = sum(
        len(line) + 1 + len(following.split(maxsplit=1)[0]) >= 0.85 * width
        and not following[0].isupper()
        and line[-1] not in ".?!。！？"
        for line, following in inside
    )
    return wrapped > 0.4 * len(inside) and inner_stops >= len(pairs) / 50


def _has_paragraph_lines(lines: Sequence[str]) -> bool:
    sizes = [len(lines[index].encode(errors="replace")) for index in _sample(lines)]
    return sum(size for size in sizes if size > _PARAGRAPH_BYTES) > sum(sizes) / 3


def _sample(lines: Sequence[str]) -> list[int]:
    filled = [index for index, line in enumerate(lines) if line.strip()]
    return filled[:: max(1, len(filled) // _SAMPLE_LINES)]
