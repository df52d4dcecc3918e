"""From a trained module to a whole model file."""

import dataclasses
from pathlib import Path

import numpy as np

from lm import files
from lm.errors import UserError
from lm.inference import cache, model_file
from lm.inference.decoding import Recite, Strategy, TopP
from lm.inference.engine import Engine
from lm.inference.evaluation import evaluate
from lm.machine import release_memory
from lm.models.export import to_onnx
from lm.text.memory import Memory
from lm.text.vocabulary import END, Ids
from lm.training.data import TextDataModule
from lm.training.module import LanguageModule

_TUNING_TOKENS = 12_000
_BY_HEART = 0.7  # of first guesses right; a novel allows about 0.2


def export_model(module: LanguageModule, data: TextDataModule, path: str | Path) -> None:
    """Write a model file for a module that was trained in your own Trainer."""
    if Path(path).exists() and Path(path).suffix != ".onnx":
        raise UserError(f"{path} exists already, and only an .onnx file is replaced. Give another name.")
    graph = graph_of(module, data)
    files.write(Path(path), model_file.serialize(graph, finished_info(graph, module, data)))


def graph_of(module: LanguageModule, data: TextDataModule) -> bytes:
    module.meet(data.corpus)
    if module.bypassed:
        raise UserError("The fit never used the network's cores, so they are untrained. Pass your own layer as core=.")
    return to_onnx(module.network)


def finished_info(graph: bytes, module: LanguageModule, data: TextDataModule) -> model_file.ModelInfo:
    """With the cache tuned on validation text, and the decoding that suits the model. `module` may be emptied."""
    info, corpus = model_info(data), data.corpus
    engine = Engine(graph, info.carries_state)
    if corpus.val:
        text, traits = _opening(np.concatenate(corpus.val), _TUNING_TOKENS), data.traits.get("val")
        info = dataclasses.replace(
            info, cache=cache.tune(engine.predictions(text), traits.spelling if traits else None, engine.threads)
        )
    known = evaluate(engine.predictions(_opening(corpus.val[0] if corpus.val else corpus.train_sample, 2_000))).top1
    del engine
    release_memory()
    memory = Memory.of(data.vocabulary.words, corpus.train, corpus.val)
    info = dataclasses.replace(info, core=module.core_description(), memories=(*module.memories, memory))
    decoding: Strategy = Recite() if known >= _BY_HEART else TopP()
    return dataclasses.replace(info, decoding=decoding)


def model_info(data: TextDataModule) -> model_file.ModelInfo:
    return model_file.ModelInfo(data.corpus.codec, carries_state=data.layout == "stream", decoding=TopP())


def _opening(ids: Ids, tokens: int) -> Ids:
    """The first whole sequences that make up that many tokens."""
    ends = np.flatnonzero(ids == END) + 1
    return ids[: ends[min(int(np.searchsorted(ends, tokens)), len(ends) - 1)]]
