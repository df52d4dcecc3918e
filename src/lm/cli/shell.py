"""`lm shell`: a line editor that suggests the next word."""

import sys

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggest
from prompt_toolkit.auto_suggest import Suggestion as Ghost
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from lm.errors import UserError
from lm.inference.predictor import Predictor
from lm.inference.suggesting import Suggestion
from lm.terminal import note, printable

_KEYS = {"Tab": "c-i", "F2": "f2", "F3": "f3"}


def run_shell(model: Predictor, cache: bool) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("lm shell needs a terminal. In a script, use lm predict.")
    typing, bindings = model.session(cache=cache), KeyBindings()
    earlier = ""  # finished lines, which the model and its cache remember

    def suggestions() -> list[Suggestion]:
        return typing.suggest(earlier + editor.default_buffer.document.text_before_cursor, len(_KEYS))

    def toolbar() -> StyleAndTextTuples:
        shown: StyleAndTextTuples = []
        for key, each in zip(_KEYS, suggestions(), strict=False):
            shown += [("", f" {key} "), ("bold", printable(each.word)), ("", f" {each.probability:.0%}   ")]
        return shown or [("", " no word that the model knows starts so")]

    class Phrase(AutoSuggest):
        def get_suggestion(self, buffer: Buffer, document: Document) -> Ghost | None:
            found = typing.complete(earlier + document.text) if document.text else []
            return Ghost(printable(found[0].text)) if found else None

    def accept(event: KeyPressEvent) -> None:
        choice = list(_KEYS.values()).index(event.key_sequence[0].key)
        if choice < len(offered := suggestions()):
            document = event.current_buffer.document
            text = printable(typing.accept(earlier + document.text_before_cursor, offered[choice].word)[len(earlier) :])
            event.current_buffer.document = Document(text + document.text_after_cursor, len(text))
            event.current_buffer.suggestion = Phrase().get_suggestion(
                event.current_buffer, event.current_buffer.document
            )

    for key in _KEYS.values():
        bindings.add(key)(accept)
    editor: PromptSession[str] = PromptSession(
        "> ", key_bindings=bindings, bottom_toolbar=toolbar, auto_suggest=Phrase()
    )
    note("Type, and take a suggestion with Tab, F2 or F3, or a grey phrase with →. Enter ends a line; Ctrl-D leaves.")
    try:
        while True:
            line = editor.prompt()
            earlier += line + ("\n" if model.codec.unit == "line" else "\n\n")
    except EOFError, KeyboardInterrupt:
        return
