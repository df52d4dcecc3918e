"""Bytes to lines of text, streamed: plain or gzipped, prose or one column of a table."""

import codecs
import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import cast

from lm import terminal
from lm.errors import UserError
from lm.machine import memory_limit, require_memory
from lm.text.tables import detect_table

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
BYTES_PER_CHARACTER = 16  # memory that preparing and training need for each character of a corpus
_BLOCK = 1 << 20
_DOCUMENTS = {".doc", ".docx", ".epub", ".odt", ".pdf", ".rtf", ".xls", ".xlsx", ".zip"}
_GARBLED = re.compile("Ã[\xa0-\xbf]|â€")  # how accents and curly quotes in UTF-8 look in Windows-1252
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")


def require_memory_for_text(characters: int) -> None:
    require_memory(characters * BYTES_PER_CHARACTER, f"Reading {characters / 1e6:,.0f} MB of text", "Use a part of it.")


@dataclass(frozen=True)
class Reading:
    encoding: str = "utf-8"
    column: str | int | None = None

    def __str__(self) -> str:
        return self.encoding + (f", column {self.column}" if self.column else "")


class TextSource:
    """One file, or `-` for standard input. `encoding` and `column` hold what was found once it is read.

    For a file that a model reads, `usual` is how its corpus was read. Its column is taken if the table has it,
    and its encoding if the file is not Unicode.
    """

    def __init__(
        self,
        path: str | Path,
        encoding: str = "auto",
        column: str | int | None = None,
        usual: Reading | None = None,
        tables: bool = True,
    ) -> None:
        self.path = Path(path)
        self.name = "standard input" if str(path) == "-" else str(path)
        self.encoding = encoding
        self.column = column
        self._usual = usual
        self._may_be_table, self._is_table = tables, False

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, self.column)

    def lines(self) -> list[str]:
        """The whole text. A table's cells are set apart by blank lines, as paragraphs are."""
        lines: list[str] = []
        size = 0
        for records in self.batches():
            text = "\n\n".join([*records, ""]) if self._is_table else "\n".join(records)
            require_memory_for_text(size := size + len(text))
            lines += _LINE_BREAK.split(text)
        return lines

    def batches(self) -> Iterator[list[str]]:
        """Lines, or a table's cells, as they arrive."""
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        if suffix in _DOCUMENTS:
            raise UserError(f"{self.name} is a {suffix} file, not text. Save it as plain text or CSV.")
        try:
            blocks = self._line_blocks()
            head = next(blocks, [])
            table = (
                detect_table(head, suffix, self.name, self.column, (self._usual or Reading()).column)
                if self._may_be_table
                else None
            )
            self._is_table, self.column = table is not None, table.column if table else None
            blocks = chain([head], blocks)
            yield from table.cells(chain.from_iterable(blocks)) if table else blocks
        except UnicodeError as error:
            raise UserError(
                f"{self.name} is not {self.encoding} throughout ({getattr(error, 'reason', error)}). "
                "Save it as UTF-8, or name its encoding with data.encoding or --encoding."
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{self.name} is a damaged gzip file ({error}). Fetch or pack it again.") from error
        except OSError as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror}.") from error

    def _line_blocks(self) -> Iterator[list[str]]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        pending: list[str] = []
        longest = memory_limit() // BYTES_PER_CHARACTER // _BLOCK
        for text in self._text_blocks():
            if "\0" in text:
                raise self._not_text()
            *lines, rest = newlines.decode(text).split("\n")
            if lines:
                lines[0], pending = "".join([*pending, lines[0]]), []
                yield lines
            pending.append(rest)
            if len(pending) > longest:
                require_memory_for_text(sum(map(len, pending)))
        if last := "".join(pending) + newlines.decode("", final=True):
            yield [last.removesuffix("\n")]

    def _text_blocks(self) -> Iterator[str]:
        decoder = None if self.encoding == "auto" else self._decoder()
        with self._open() as stream:
            first = True
            while block := stream.read1(_BLOCK):
                if decoder is None and not (block.isascii() and b"\0" not in block):  # ASCII decides nothing
                    block += b"" if block.endswith(b"\n") or b"\0" in block else stream.readline(_BLOCK)
                    self.encoding = self._detect_encoding(block)
                    decoder = self._decoder()
                text = decoder.decode(block) if decoder else block.decode("ascii")
                if self.encoding == "cp1252" and len(_GARBLED.findall(text)) > 2:
                    raise UnicodeError("it is partly UTF-8")
                yield text.removeprefix("\ufeff") if first else text
                first = False
        if decoder:
            yield decoder.decode(b"", final=True)
        else:
            self.encoding = "utf-8"

    def _detect_encoding(self, block: bytes) -> str:
        import chardet

        found = chardet.detect(block, max_bytes=len(block), include_encodings=ENCODINGS, compat_names=False)
        if found["encoding"] is None:
            raise self._not_text()
        encoding = found["encoding"]
        if encoding == "cp1252" and self._usual and not self._usual.encoding.lower().startswith("utf"):
            encoding = self._usual.encoding
        if self._usual and not encoding.startswith("utf-8"):
            terminal.note(f"Reading {self.name} as {encoding}.")
        return encoding

    def _decoder(self) -> codecs.IncrementalDecoder:
        try:
            "a".encode(self.encoding)  # codecs that are not for text, such as zip, fail here
            return codecs.getincrementaldecoder(self.encoding)()
        except LookupError as error:
            raise UserError(f"{self.encoding!r} is not an encoding. Try utf-8, cp1251 or shift_jis.") from error

    def _not_text(self) -> UserError:
        return UserError(
            f"{self.name} holds binary data (NUL or control bytes), not text. Give plain text, CSV, TSV or JSON Lines."
        )

    @contextlib.contextmanager
    def _open(self) -> Iterator[io.BufferedIOBase]:
        with (
            contextlib.nullcontext(sys.stdin.buffer) if str(self.path) == "-" else self.path.open("rb", _BLOCK) as file
        ):
            stream = cast(io.BufferedReader, file)
            yield io.BufferedReader(gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
