"""`init_from`: the settings that follow from the model that a run starts from."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from lm import files
from lm.errors import UserError
from lm.inference import model_file
from lm.inference.model_file import ModelInfo
from lm.inference.weights import weights_of
from lm.models.cores import SHIPPED
from lm.models.importing import shape_of
from lm.storage.folders import RunFolder
from lm.text.corpus_cache import prepare_corpus
from lm.text.earlier import Earlier
from lm.text.masking import without_private_words
from lm.text.memory import Memory
from lm.text.reading import TextSource
from lm.text.sources import BUNDLED
from lm.text.spec import CorpusSpec
from lm.text.vocabulary import PAD
from lm.trees import flatten


@dataclass(frozen=True)
class Start:
    path: Path
    graph: onnx.ModelProto
    info: ModelInfo
    stored_words: list[str]  # private ones too

    @classmethod
    def load(cls, model: str, keep_private: bool) -> Start:
        graph, info = model_file.load_graph(model)
        codec, private = (info.codec, []) if keep_private else without_private_words(info.codec)
        tensor = next(each for each in graph.graph.initializer if each.name == "output_bias")
        bias = onnx.numpy_helper.to_array(tensor).copy()
        bias[private] = bias[PAD]  # never predicted
        tensor.CopyFrom(onnx.numpy_helper.from_array(bias, tensor.name))
        return cls(model_file.locate(model), graph, replace(info, codec=codec), info.codec.vocabulary.words)

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        return weights_of(self.graph)

    def settings(self, config: Mapping[str, Any], is_set: Mapping[str, bool]) -> dict[str, Any]:
        """New values for dotted keys. One that the user has set to something else is refused."""
        codec, given = self.info.codec, flatten(config)
        own = flatten({"model": shape_of(self.weights)})
        own |= {"data.tokenizer": codec.tokenizer_name, "data.lowercase": codec.lowercase}
        for key, value in own.items():
            if is_set[key] and given[key] not in (value, None):
                raise UserError(f"{key}={given[key]} contradicts init_from, whose model has {value}. Leave it out.")
        if not is_set["data.path"]:  # so it goes on with the run's own text
            own |= {f"data.{key}": value for key, value in self._text_of_run.items() if not is_set[f"data.{key}"]}
        return own | {"core": self._core(config["core"], is_set)}

    @cached_property
    def _text_of_run(self) -> dict[str, Any]:
        folder = RunFolder(self.path.parent)
        data = folder.record().get("request", {}).get("data", {}) if self.path == folder.model else {}
        return {key: value for key, value in data.items() if key in CorpusSpec.model_fields}

    def _core(self, given: dict[str, Any], is_set: Mapping[str, bool]) -> dict[str, Any]:
        """Only a shipped core is taken from the file, since nothing that a file names is imported."""
        stored = dict(self.info.core)
        name = stored.pop("name")
        target = f"{SHIPPED[name].__module__}.{SHIPPED[name].__name__}" if name in SHIPPED else None
        if target is None and given["_target_"].startswith("lm.models.") and not given["_target_"].endswith(f".{name}"):
            raise UserError(f"The model of init_from has a core of your own, {name}. Name it with core._target_=...")
        own = {"_target_": target or given["_target_"]} | stored
        for key, value in given.items():
            if is_set["core" if key == "_target_" else f"core.{key}"] and own.get(key, value) != value:
                raise UserError(f"core.{key} contradicts init_from, whose core is {name}. Leave it out.")
        return (given if is_set["core"] else {}) | own

    @cached_property
    def earlier(self) -> Earlier:
        return Earlier(self.info.codec, self.info.memories or (self._memory_of_folder(),), files.file_digest(self.path))

    def _memory_of_folder(self) -> Memory:
        """For a file that remembers no text itself, what its run folder still tells."""
        folder, codec, held_out = RunFolder(self.path.parent), self.info.codec, []
        if self._text_of_run:
            with contextlib.suppress(UserError, OSError):
                digests = folder.record()["files"]
                if all(files.file_digest(BUNDLED / name) == then for name, then in digests.items()):
                    corpus = prepare_corpus(CorpusSpec.checked(self._text_of_run))
                    if corpus.codec.vocabulary.words == self.stored_words:
                        return Memory.of(codec.vocabulary.words, corpus.train, corpus.val)
            if (path := folder.trained().path / "val.txt").exists():
                held_out = [codec.encode_sequences(codec.sequences(TextSource(path, tables=False).lines()))]
        return Memory.of(codec.vocabulary.words, None, held_out)


def resolved(model: str, home: str) -> str:
    """The file itself, since a link such as outputs/latest moves on. The base model keeps its name."""
    path = home / Path(model).expanduser()
    return model if model in model_file.BUNDLED and not path.exists() else str(model_file.locate(path).resolve())
