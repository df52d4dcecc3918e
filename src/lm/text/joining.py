"""Tokens back to text that reads as text."""

from collections.abc import Iterable

import regex

from lm.text.tokenizing import FUSED_WORDS, UNSPACED, is_word
from lm.text.vocabulary import END_TOKEN

_UNSPACED = rf"[{UNSPACED}\u3000-\u303f\uff00-\uff65]"
_NO_SPACE_BEFORE = regex.compile(rf"(?i:n't|'(?:s|m|d|ll|re|ve))$|(?:[,;:!?%)\]}}”'»—।،؟]|\.+|--+)$|//|{_UNSPACED}")
_NO_SPACE_AFTER = regex.compile(rf"(?:[(\[{{“‘«$#@¿¡—]|--+|{_UNSPACED}\p{{M}}*)$")
_STRAIGHT_QUOTES = {"“": '"', "”": '"', "‘": "'"}
SENTENCE_STOPS = frozenset(".?!")


def _attached(previous: str, token: str) -> bool:
    fused = (previous.lower(), token.lower()) in FUSED_WORDS
    return bool(fused or _NO_SPACE_BEFORE.match(token) or _NO_SPACE_AFTER.match(previous))


def join(
    tokens: Iterable[str],
    *,
    prompt: str = "",
    context: Iterable[str] = (),
    line_breaks: bool = False,
    capitalize: bool = False,
    spaced: bool = False,
) -> str:
    """`prompt`, exactly as typed, followed by `tokens`.

    `context` is the prompt's own tokens, `line_breaks` puts each sequence on its own line, and `spaced` keeps
    a space between all tokens, as text that came tokenised has it.
    """
    previous, opening = "", True
    for token in context:
        previous, opening = previous if token == END_TOKEN else token, _opens_next(token, opening)
    text, ended = [prompt], False
    for token in tokens:
        if token == END_TOKEN:
            ended = True
        else:
            if ended and line_breaks:
                text.append("\n")
            elif previous and not text[-1][-1:].isspace() and (spaced or not _attached(previous, token)):
                text.append(" ")
            form = token if spaced else _STRAIGHT_QUOTES.get(token, token)
            text.append(form[0].title() + form[1:] if capitalize and opening and form.islower() else form)
            previous, ended = token, False
        opening = _opens_next(token, opening)
    return "".join(text)


def _opens_next(token: str, opening: bool) -> bool:
    """Whether the next word is the first of its sentence."""
    if token == END_TOKEN or token in SENTENCE_STOPS:
        return True
    return opening and not is_word(token) and token not in ("”", "'", ",")
