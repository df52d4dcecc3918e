"""The main path: prepare the corpus, train the LSTM, and write its model file and figures."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from lm import files, terminal
from lm.errors import Diverged, UserError
from lm.folders import LAST_CHECKPOINT, RunFolder
from lm.inference import model_file
from lm.inference.predictor import Predictor
from lm.machine import release_memory
from lm.runs import figures, generating, planning, publishing
from lm.runs.context import Context
from lm.runs.request import DECODING_KEYS, Request, to_yaml
from lm.runs.schema import Settings
from lm.text.corpus import Corpus
from lm.text.corpus_cache import prepare_corpus
from lm.text.vocabulary import END

if TYPE_CHECKING:
    from lm.training.fitting import Fit


def run_lstm(request: Request, folder: RunFolder, context: Context) -> None:
    corpus = prepare_corpus(request.corpus)
    prompts = request.prompts or generating.openings(corpus)
    fingerprint = corpus.fingerprint(corpus.train, *corpus.val)
    if twin := context.trained_twin(folder, fingerprint):
        _reuse(twin, request, corpus, prompts, folder, context)
        return

    resuming = (folder.checkpoints / LAST_CHECKPOINT).exists()
    if resuming and folder.record()["tokens"] != fingerprint:
        raise UserError(
            "The corpus gives other tokens than when this run began. Resume it with the lm and NLTK of then."
        )
    if resuming:
        settings = planning.resolve_again(request, Request.saved(folder.config()), corpus)
    else:
        settings = planning.resolve(request, corpus)
    for line in planning.describe(request, settings, corpus):
        context.tell(line)
    if not context.is_helper_process:
        if folder.tensorboard.exists() and not resuming:
            terminal.note("The run stopped before its first checkpoint, so it starts again from the beginning.")
        folder.update(tokens=fingerprint)
        files.write(folder.config_file, to_yaml(settings.model_dump()))
        if corpus.val_text:
            files.write(folder.path / "val.txt", corpus.val_text)
    # Before training, so that the two never need their memory at once.
    baseline = figures.of_baseline(corpus, settings.baseline and not context.is_helper_process, context.sweep)
    if not (trained := _train(settings, corpus, prompts, folder, context)):
        return

    fit, metrics, embeddings = trained
    release_memory()
    metrics |= figures.of_model(folder.model, corpus) | baseline
    release_memory()
    model = Predictor.load(folder.model)
    metrics |= generating.sample_and_measure(model, corpus, prompts, settings.seed)
    details = figures.details(model, corpus, prompts) | {"history": fit.history}
    files.write_json(folder.details_file, details)
    del model  # the report opens the file again
    release_memory()
    folder.update(error=fit.divergence and str(fit.divergence))  # the report shows it
    publishing.publish(
        folder, metrics, context, report=settings.report, embeddings=(embeddings, corpus.codec.vocabulary.words)
    )
    if fit.divergence:
        raise Diverged(f"{fit.divergence}\nThe best weights before that are in {files.shown(folder.model)}.")


def _train(
    settings: Settings, corpus: Corpus, prompts: list[str], folder: RunFolder, context: Context
) -> tuple["Fit", dict[str, Any], np.ndarray] | None:
    """Fit the network and write the model file."""
    from lm.training import export, fitting
    from lm.training.data import TextDataModule
    from lm.training.module import LanguageModel
    from lm.training.monitoring import Samples
    from lm.training.tensorboard import PROJECTOR_WORDS

    shape, optimizer = settings.data, settings.optimizer.model_dump()
    data = TextDataModule(corpus, shape.layout, shape.batch_size, shape.max_length, shape.window, settings.seed)
    module = LanguageModel(
        len(data.vocabulary),
        optimizer=optimizer.pop("name"),
        seed=settings.seed,
        **settings.model.model_dump() | settings.loss.model_dump() | optimizer,
    )
    info = dataclasses.replace(export.model_info(data), decoding=settings.strategy)
    arguments = {"enable_progress_bar": context.progress_bar} | settings.trainer.arguments()
    callbacks = [Samples(info, prompts[:5]), *context.callbacks]
    fit = fitting.fit(
        module,
        data,
        arguments,
        folder.checkpoints,
        folder.tensorboard,
        settings.patience,
        settings.checkpoint_seconds,
        callbacks,
    )
    if fit is None:
        return None
    release_memory()
    graph = export.to_onnx(module.network)
    if corpus.val:
        info = dataclasses.replace(info, cache=figures.tune_cache(model_file.serialize(graph, info), corpus))
    files.write(folder.model, model_file.serialize(graph, info))
    metrics = {
        "parameters": sum(parameter.numel() for parameter in module.network.parameters()),
        "initial_loss": fit.history[0]["train_loss"],
        "epochs": round(fit.epochs, 2),
        "best_epoch": round(fit.best_epoch, 2),
        "steps": fit.steps,
        "train_seconds": round(fit.seconds, 3),
        "tokens_per_second": round(fit.tokens / fit.seconds),
    }
    return fit, metrics, module.network.embedding.weight[: END + PROJECTOR_WORDS].detach().cpu().numpy().copy()


def _reuse(
    twin: RunFolder, request: Request, corpus: Corpus, prompts: list[str], folder: RunFolder, context: Context
) -> None:
    """The twin's model under this cell's decoding."""
    folder.update(trained_by=twin.path.name)
    own = request.settings.model_dump(include={*DECODING_KEYS})
    files.write(folder.config_file, to_yaml(Request.saved(twin.config()).config | own))
    graph, info = model_file.load_graph(twin.model)
    files.write(
        folder.model, model_file.serialize(graph, dataclasses.replace(info, decoding=request.settings.strategy))
    )
    generated = generating.sample_and_measure(Predictor.load(folder.model), corpus, prompts, request.settings.seed)
    report = f"../{twin.path.name}/{twin.report.name}" if twin.report.exists() else None
    publishing.publish(folder, twin.metrics() | generated | {"report": report}, context, report=False)
