"""Which text to read, and how."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from lm import files
from lm.settings import Auto, Count, Section, Seed, Share, Texts
from lm.text.counting import MAX_VOCABULARY
from lm.text.decoding import require_memory_for_text
from lm.text.sources import find_files
from lm.text.tokenizing import SPLITTERS
from lm.text.units import Unit

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


class CorpusSpec(Section):
    """The `data` keys that say which text to read, and how."""

    path: Texts | None = None  # files or folders; None is the bundled FAQ
    val_path: Texts | None = None
    test_path: Texts | None = None
    val_fraction: Share | Auto = "auto"
    split_seed: Seed = 0
    unit: Literal["auto", Unit] = "auto"  # what ends a sequence
    tokenizer: str = "words"
    lowercase: bool | None = None  # None follows the tokeniser: `words` keeps case, and the others fold it
    min_count: Count | Auto = "auto"  # rarer words are unknown
    max_vocab: Annotated[int, Field(ge=3, le=MAX_VOCABULARY)] | None = None
    encoding: str = "auto"
    column: str | int | None = None  # of a table
    html: bool = False  # drop tags and read entities
    keep_private: bool = False  # let e-mail addresses, long numbers and keys into the model
    copies: Literal["near", "exact"] = "near"  # which copies of a passage a split keeps on one side

    @field_validator("tokenizer")
    @classmethod
    def _known_tokenizer(cls, name: str) -> str:
        if name not in SPLITTERS:
            raise ValueError(f"should be one of {', '.join(SPLITTERS)}")
        return name

    @classmethod
    def of(cls, path: Paths = None, val_path: Paths = None, test_path: Paths = None, **others: Any) -> CorpusSpec:
        def listed(paths: Paths) -> list[str] | None:
            return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [*map(str, paths or ())] or None

        return cls.checked(
            {"path": listed(path), "val_path": listed(val_path), "test_path": listed(test_path)} | others
        )

    @cached_property
    def files(self) -> dict[str, list[Path]]:
        found = find_files(self.path or (), self.val_path or (), self.test_path or ())
        require_memory_for_text(sum(file.stat().st_size for group in found.values() for file in group))
        return found

    @cached_property
    def digests(self) -> dict[str, list[str]]:
        return {role: [files.file_digest(file) for file in group] for role, group in self.files.items()}
