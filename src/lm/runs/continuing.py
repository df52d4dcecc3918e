"""A run that starts from a model: its first weights, and the promise that it ends no worse."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lm import files, terminal
from lm.config.starting import Start
from lm.inference import model_file
from lm.inference.evaluation import perplexity
from lm.inference.predictor import Predictor
from lm.models import importing
from lm.models.network import Network
from lm.runs import metrics
from lm.storage.folders import RunFolder
from lm.text.corpus import Corpus
from lm.text.doubts import MOST_OVERLAP
from lm.text.vocabulary import END, PAD, UNKNOWN, Ids, Unknown, forms_of, packed, spellings_of, tally, words_of
from lm.training.batches import Batch, features_of
from lm.training.data import TextDataModule
from lm.training.module import LanguageModule

_RESCALING = 0.7  # of a word's change in frequency; its contexts explain the rest
_ABSENT = 0.1  # a word that the text lacks counts for this much in training, or it would be unlearned


@torch.no_grad()
def begin(start: Start, module: LanguageModule, data: TextDataModule) -> None:
    """The model's weights, with each word made about as frequent as more of the new text will have it."""
    corpus, bias = data.corpus, module.network.output_bias
    importing.load(module.network, start.weights)
    module.memories = start.earlier.memories
    counts = tally(words_of(corpus.train_with_unknowns(0)), len(bias))
    added = [UNKNOWN, *range(corpus.inherited, len(bias))]
    bias[added] += torch.from_numpy(np.log((counts[added] + 0.5) / (counts[added] + 0.5).sum()))
    if corpus.is_familiar:
        return
    expected = _expected_shares(module.network, data.held_out(corpus.train_sample)) * len(corpus.train) + 1e-9
    future = _future_counts(corpus, counts, expected)
    bias[PAD + 1 :] += torch.from_numpy(_RESCALING * np.log(future / expected))[PAD + 1 :]
    module.excess = torch.from_numpy(np.log(np.where(counts > 0, counts / future, _ABSENT)))
    module.anchors = {name: weight.detach().clone() for name, weight in module.network.named_parameters()}


def _future_counts(corpus: Corpus, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """In as much text again. What old words give up goes to those that the model expects; the rest to unknown ones."""
    kept = counts * corpus.kept_shares()
    freed, weights = counts - kept, expected / (1 + expected)
    weights[: END + 1] = weights[corpus.inherited :] = 0
    future = kept + weights / weights.sum() * freed[: corpus.inherited].sum() + 1e-9
    future[UNKNOWN] += freed[corpus.inherited :].sum() + 0.5
    return np.asarray(future)


def _expected_shares(network: Network, batches: Iterable[Batch]) -> np.ndarray:
    """The mean of the distributions that the network predicts on a text."""
    weights, bias, training = network.output_weights(), network.output_bias, network.training
    total, state = torch.zeros(len(bias)), None
    for batch in batches:
        features, state = features_of(network.eval(), batch, state)
        for some in network.project(features[: batch.tokens]).split(128):
            total += torch.addmm(bias, some, weights.T).softmax(dim=1).sum(dim=0)
    network.train(training)
    return (total / total.sum()).numpy()


def figures(start: Start, corpus: Corpus) -> dict[str, Any]:
    """Its perplexity is on the run's vocabulary: its unknown word's probability is shared out among the new words."""
    result: dict[str, Any] = {"init_from_sha256": files.file_digest(start.path)}
    if corpus.val:
        earlier = as_read_by(start, corpus)
        found = Predictor.load(start.path).measure(earlier.val, earlier.unknown)
        added = len(corpus.codec.vocabulary) - len(earlier.codec.vocabulary)
        result["init_val_perplexity"] = perplexity(found.loss + found.oov_rate * math.log(added + 1))
        result["init_val_bits_per_character"] = found.bits_per_character
    return result


def is_worse(found: dict[str, Any]) -> bool:
    """Text that the start has trained on cannot tell."""
    name = "val_bits_per_character" if found["val_bits_per_character"] else "val_perplexity"
    return bool(found[name] and found[name] > found[f"init_{name}"] and found["val_overlap"] <= MOST_OVERLAP)


def keep_start(start: Start, corpus: Corpus, folder: RunFolder) -> tuple[Corpus, dict[str, Any]]:
    """Put the starting model in the trained one's place. Returns the corpus in its vocabulary, and its figures."""
    terminal.note("Training did not improve on the starting model, so the run keeps that one.")
    earlier, decoding = as_read_by(start, corpus), model_file.load_graph(folder.model)[1].decoding
    info = replace(start.info, codec=earlier.codec, decoding=decoding)
    files.write(folder.model, model_file.serialize(start.graph.SerializeToString(), info))
    kept = metrics.of_model(folder, earlier) | {"best_epoch": 0}
    # The other perplexities are on the grown vocabulary.
    kept |= {"init_val_perplexity": kept["val_perplexity"]}
    return earlier, kept | {"baseline_val_perplexity": None, "baseline_test_perplexity": None}


def as_read_by(start: Start, corpus: Corpus) -> Corpus:
    codec, words, unknown = start.info.codec, corpus.codec.vocabulary.words, Unknown()

    def earlier(ids: Ids, spelled: bool) -> Ids:
        places = np.flatnonzero((words_of(ids) >= len(codec.vocabulary)) | (words_of(ids) == UNKNOWN))
        spellings = [
            unknown[corpus.unknown[spellings_of(each)] if words_of(each) == UNKNOWN else words[words_of(each)]]
            for each in (ids[places].tolist() if spelled else ())
        ]
        ids = ids.copy()
        ids[places] = packed(UNKNOWN, forms_of(ids[places]), np.array(spellings, np.int64) if spelled else 0)
        return ids

    val, test = ([earlier(ids, bool(codec.orthography)) for ids in texts] for texts in (corpus.val, corpus.test))
    own = replace(codec, unit=corpus.codec.unit, reading=corpus.codec.reading)
    return replace(corpus, codec=own, train=earlier(corpus.train, False), val=val, test=test, unknown=unknown.words)
