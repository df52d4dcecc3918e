"""What a cell will ask of this machine, as far as can be told before it runs."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from lm.config import checking, planning
from lm.config.request import Request
from lm.text.corpus_cache import corpus_key
from lm.training import hardware

_PROCESS_BYTES, _BYTES_A_TOKEN = 800e6, 120  # the libraries, with CUDA; the corpus and its baseline
_SECONDS_AROUND, _WEIGHTS_A_SECOND = 2.0, 1e10  # only the ratios between cells count


class Demand(NamedTuple):
    seconds: float = _SECONDS_AROUND
    memory: float = _PROCESS_BYTES
    whole_machine: bool = False


def demands(requests: Iterable[Request]) -> dict[str, Demand]:
    """By training key. Each corpus is prepared on the way, so the cells find it in the cache."""
    by_corpus = sorted(
        ((corpus_key(request.corpus, str(request.settings.init_from)), request) for request in requests),
        key=lambda pair: pair[0],
    )
    specs = dict(by_corpus)
    prepared, found = functools.lru_cache(1)(lambda key: specs[key].prepared_corpus()), {}
    for key, request in by_corpus:
        found[request.training_key] = Demand()
        if request.settings.system != "lstm":
            continue
        try:
            settings = planning.resolve(request, corpus := prepared(key))
        except Exception:  # the cell will fail in the same way, and say why
            continue
        trainer, tokens, size = settings.trainer, len(corpus.train), checking.size_of(settings, corpus)
        devices = hardware.device_count(trainer.devices, trainer.accelerator) * trainer.num_nodes
        found[request.training_key] = Demand(
            _SECONDS_AROUND + size.parameters * tokens * max(trainer.max_epochs, 1) / _WEIGHTS_A_SECOND,
            _PROCESS_BYTES + _BYTES_A_TOKEN * tokens + size.model_bytes + size.batch_bytes,
            # With a time limit, fewer cores would mean a worse model.
            trainer.accelerator != "cpu" or devices > 1 or trainer.max_time is not None,
        )
    return found
