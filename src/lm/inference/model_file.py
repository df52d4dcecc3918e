"""`model.onnx`: the network's graph, with everything else that a prediction needs in its metadata."""

import dataclasses
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import lm
from lm import files
from lm.errors import UserError
from lm.inference.cache import CacheSettings
from lm.inference.decoding import Greedy, Strategy
from lm.inference.engine import Engine
from lm.storage import migrations
from lm.storage.folders import RunFolder, SweepFolder
from lm.text.codec import TextCodec
from lm.text.memory import Memory

if TYPE_CHECKING:
    import onnx

BUNDLED = {"english": Path(__file__).parents[1] / "english.onnx"}
_CHECKSUM_LENGTH = 8


@dataclass(frozen=True)
class ModelInfo:
    codec: TextCodec
    carries_state: bool  # across the end of a sequence; true for a model trained on a stream
    decoding: Strategy = dataclasses.field(default_factory=Greedy)
    cache: CacheSettings = dataclasses.field(default_factory=CacheSettings)
    core: Mapping[str, Any] = dataclasses.field(default_factory=lambda: {"name": "lstm"})  # and its arguments
    memories: tuple[Memory, ...] = ()  # of the texts that it was trained on, one for each run


def metadata(info: ModelInfo) -> str:
    stored = {
        "format": migrations.MODEL_FORMAT,
        "version": lm.__version__,
        "text": info.codec.to_dict(),
        "carries_state": info.carries_state,
        "decoding": info.decoding.to_dict(),
        "cache": dataclasses.asdict(info.cache),
        "core": info.core,
        "memories": [memory.to_dict() for memory in info.memories],
    }
    return json.dumps(stored, ensure_ascii=False, separators=(",", ":"))


def serialize(graph: bytes, info: ModelInfo) -> bytes:
    """`graph` has no metadata. Protocol buffers that are joined read as one."""
    from onnx import ModelProto

    ending = ModelProto()
    ending.metadata_props.add(key="lm", value=metadata(info))
    ending.metadata_props.add(key="crc32", value="0" * _CHECKSUM_LENGTH)  # so that it ends the file
    body = graph, ending.SerializeToString()[:-_CHECKSUM_LENGTH]
    return b"".join([*body, _checksum(*body)])


def deserialize(content: bytes, name: object = "The model", threads: int | None = None) -> tuple[Engine, ModelInfo]:
    damaged = UserError(f"{name} is damaged or is not a model file. Copy it again, or train a new one.")
    try:
        engine = Engine(content, threads=threads)
        stored = json.loads(engine.session.get_modelmeta().custom_metadata_map.get("lm", "{}"))
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise damaged from error
    stored = migrations.model_metadata(stored, name)
    if _checksum(memoryview(content)[:-_CHECKSUM_LENGTH]) != content[-_CHECKSUM_LENGTH:]:
        raise damaged
    info = ModelInfo(
        TextCodec.from_dict(stored["text"]),
        stored["carries_state"],
        Strategy.from_dict(stored["decoding"]),
        CacheSettings(**stored["cache"]),
        stored["core"],
        tuple(map(Memory.from_dict, stored["memories"])),
    )
    engine.carries_state = info.carries_state
    return engine, info


def locate(model: str | Path) -> Path:
    """The model file that a run folder or a path stands for."""
    path = Path(model).expanduser()
    if str(model) in BUNDLED and not path.exists():
        path = BUNDLED[str(model)]
    if path.is_dir():
        if (run := RunFolder(path)).model.is_file():
            return run.model
        if SweepFolder(path).record():
            raise UserError(f"{path} is a sweep. Give one of its run folders; leaderboard.csv ranks them.")
        if (record := run.record()).get("status") in ("diverged", "pruned"):
            advice = record["error"]
        elif record and not run.finished:
            advice = f"To finish it, run: lm resume {files.shown(path)}"
        else:
            advice = "Give another."
        raise UserError(f"{path} is a folder with no {run.model.name}. {advice}")
    if path.suffix == ".ckpt":
        raise UserError(f"{path} is a checkpoint, not a model file. Give its run folder.")
    if not path.is_file():
        raise UserError(f"{path} does not exist. Give a run folder or a model file; `lm train` makes one.")
    return path


def load_graph(model: str | Path) -> tuple[onnx.ModelProto, ModelInfo]:
    """A checked model file, opened for changing. The graph comes without the metadata."""
    import onnx

    path = locate(model)
    content = path.read_bytes()
    info = deserialize(content, path)[1]
    graph = onnx.load_model_from_string(content)
    del graph.metadata_props[:]
    return graph, info


def embeddings(model: str | Path) -> tuple[np.ndarray, ModelInfo]:
    from lm.inference.weights import weights_of

    graph, info = load_graph(model)
    return weights_of(graph)["embedding"], info


def _checksum(*parts: bytes | memoryview) -> bytes:
    value = 0
    for part in parts:
        value = zlib.crc32(part, value)
    return b"%08x" % value
