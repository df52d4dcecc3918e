"""Prepared corpora kept on disk, keyed on their content, their settings and the versions that made them."""

import contextlib
import dataclasses
import json
import os
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

import lm
from lm import files
from lm.errors import UserError
from lm.text.building import build_corpus
from lm.text.codec import TextCodec
from lm.text.corpus import Corpus
from lm.text.earlier import Earlier
from lm.text.spec import CorpusSpec

_KEPT = 20
_UNUSABLE = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
_PLAIN_FIELDS = [each.name for each in dataclasses.fields(Corpus) if each.name not in ("codec", "train", "val", "test")]


def cache_folder() -> Path:
    return Path(os.environ.get("LM_CACHE_DIR") or platformdirs.user_cache_dir("lm")) / "corpora"


def library_versions() -> tuple[str, str]:
    """Of the libraries that decide what a token is."""
    return version("nltk"), version("regex")


def corpus_key(spec: CorpusSpec, *versions: str) -> str:
    settings = {name: value for name, value in spec.model_dump().items() if not name.endswith("path")}
    suffixes = {role: [file.suffixes[-2:] for file in group] for role, group in spec.files.items()}
    return files.digest(spec.digests, suffixes, settings, *versions)


def prepare_corpus(spec: CorpusSpec, earlier: Earlier | None = None) -> Corpus:
    """`build_corpus`, done once however many processes ask. An unusable cache costs only time."""
    names = [file.name for group in spec.files.values() for file in group]  # the notes give them
    names += [earlier.digest, files.digest([each.to_dict() for each in earlier.memories])] if earlier else []
    path = cache_folder() / f"{corpus_key(spec, lm.__version__, version('chardet'), *library_versions(), *names)}.npz"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(*_UNUSABLE):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' text
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            return _load(path)
        corpus = build_corpus(spec, earlier)
        try:
            _store(path, corpus)
        except OSError, UserError:
            return corpus
        del corpus  # its words lie scattered over the memory that building used, and would keep all of it
        with contextlib.suppress(*_UNUSABLE):  # another process may have cleared the folder
            return _load(path)
        return build_corpus(spec, earlier)


def _load(path: Path) -> Corpus:
    with np.load(path) as stored:
        header = json.loads(stored["header"].tobytes())
        val, test = ([stored[name] for name in stored if name.startswith(role)] for role in ("val", "test"))
        corpus = Corpus(TextCodec.from_dict(header.pop("codec")), stored["train"], val, test, **header)
    path.touch()
    return corpus


def _store(path: Path, corpus: Corpus) -> None:
    header = {"codec": corpus.codec.to_dict()} | {name: getattr(corpus, name) for name in _PLAIN_FIELDS}
    held = {f"{role}{index}": ids for role in ("val", "test") for index, ids in enumerate(getattr(corpus, role))}
    with files.atomic(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), train=corpus.train, **held)
    for old in sorted(path.parent.glob("*.npz"), key=lambda entry: entry.stat().st_mtime)[:-_KEPT]:
        old.unlink()
        old.with_suffix(".lock").unlink(missing_ok=True)
