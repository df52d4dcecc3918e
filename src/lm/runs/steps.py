"""One run, step by step, in a folder that is its own."""

import dataclasses
from typing import Any

from lm import files, terminal
from lm.config import checking, planning
from lm.config.request import DECODING_KEYS, Request
from lm.config.schema import Settings
from lm.errors import Diverged
from lm.inference import model_file
from lm.inference.decoding import Strategy
from lm.inference.predictor import Predictor
from lm.machine import release_memory
from lm.runs import building, continuing, generating, metrics, publishing, resuming
from lm.runs.context import Context
from lm.storage.folders import RunFolder
from lm.text.corpus import Corpus
from lm.training import exporting, fitting
from lm.training.callbacks.samples import Samples


def run(request: Request, folder: RunFolder, context: Context) -> None:
    corpus = resuming.same_corpus(request, folder)
    release_memory()
    prompts = request.prompts or generating.openings(corpus)
    if twin := context.trained_twin(folder, corpus):
        return _reuse_model(twin, request, corpus, prompts, folder, context)

    settings = _settle(request, corpus, folder, context)
    data = building.data_module(settings, corpus)
    # Before the network is built, so that the two never need their memory at once.
    figures = metrics.of_baseline(data, settings.baseline and not context.is_helper_process, context.sweep)
    release_memory()
    setup = building.build(settings, data, folder.path, request.start)
    if not (fit := _train(setup, settings, prompts, folder, context)):
        return None
    figures |= metrics.of_fit(fit, setup.module)
    _write_model(setup, settings, folder)
    release_memory()

    figures |= metrics.of_model(folder, corpus)
    if start := request.start:
        figures |= continuing.figures(start, corpus)
        if continuing.is_worse(figures):
            corpus, kept = continuing.keep_start(start, corpus, folder)
            figures |= kept
    release_memory()
    figures |= _generate(corpus, prompts, settings.seed, fit.history, folder)
    release_memory()
    folder.update(error=fit.divergence and str(fit.divergence))  # the report shows it
    publishing.publish(folder, figures, context, report=settings.report, loggers=setup.trainer.get("logger", []))
    if fit.divergence:
        raise Diverged(f"{fit.divergence}\nThe best weights before that are in {files.shown(folder.model)}.")
    return None


def _settle(request: Request, corpus: Corpus, folder: RunFolder, context: Context) -> Settings:
    """Give each `auto` its value, or the one that it had when the run began, and say what was read and chosen."""
    if folder.resumable:
        settings = planning.resolve_again(request, folder.config(), corpus)
    else:
        settings = planning.resolve(request, corpus)
        checking.require_effect(request, settings, corpus, context.swept)
    for line in planning.describe(request, settings, corpus):
        context.tell(line)
    if not context.is_helper_process:
        if folder.tensorboard.exists() and not folder.resumable:
            terminal.note("The run has no checkpoint to go on from, so it starts again from the beginning.")
        folder.update(tokens=corpus.fingerprint(corpus.train, *corpus.val))
        folder.write_config(settings.model_dump(mode="json"))
        if corpus.val_text:
            files.write(folder.path / "val.txt", corpus.val_text)
    return settings


def _train(
    setup: building.Setup, settings: Settings, prompts: list[str], folder: RunFolder, context: Context
) -> fitting.Fit | None:
    """None in a process that trains but leaves the files to the first."""
    info = exporting.model_info(setup.data)
    samples = Samples(dataclasses.replace(info, decoding=settings.strategy(info.decoding)), prompts[:5])
    arguments = {"enable_progress_bar": context.progress_bar} | setup.trainer
    arguments["callbacks"] = [samples, *context.callbacks, *setup.trainer["callbacks"]]
    for logger in setup.trainer.get("logger", []) if not context.is_helper_process else []:
        logger.log_hyperparams(settings.model_dump(mode="json"))
    return fitting.fit(setup.module, setup.data, arguments, folder, settings.checkpoint_seconds)


def _write_model(setup: building.Setup, settings: Settings, folder: RunFolder) -> None:
    release_memory()
    graph = exporting.graph_of(setup.module, setup.data)
    setup.module.to_empty(device="meta")  # the Trainer, which holds it, lingers in cycles
    info = exporting.finished_info(graph, setup.module, setup.data)
    folder.update(suited_decoding=info.decoding.name)
    files.write(
        folder.model, model_file.serialize(graph, dataclasses.replace(info, decoding=settings.strategy(info.decoding)))
    )


def _generate(
    corpus: Corpus, prompts: list[str], seed: int, history: list[dict[str, float]], folder: RunFolder
) -> dict[str, Any]:
    """The samples and their measures. What the plots need is written too."""
    model = Predictor.load(folder.model)
    files.write_json(folder.details_file, metrics.details(model, corpus, prompts) | {"history": history})
    return generating.sample_and_measure(model, corpus, prompts, seed)


def _reuse_model(
    twin: RunFolder, request: Request, corpus: Corpus, prompts: list[str], folder: RunFolder, context: Context
) -> None:
    """Another cell's model under this cell's decoding."""
    folder.update(trained_by=twin.path.name)
    folder.write_config(twin.config() | request.settings.model_dump(mode="json", include={*DECODING_KEYS}))
    graph, info = model_file.load_graph(twin.model)
    decoding = request.settings.strategy(Strategy.from_dict({"name": twin.record().get("suited_decoding", "top_p")}))
    files.write(
        folder.model, model_file.serialize(graph.SerializeToString(), dataclasses.replace(info, decoding=decoding))
    )
    if request.start and len(info.codec.vocabulary) < len(corpus.codec.vocabulary):  # the twin kept its start
        corpus = continuing.as_read_by(request.start, corpus)
    generated = generating.sample_and_measure(Predictor.load(folder.model), corpus, prompts, request.settings.seed)
    report = f"../{twin.path.name}/{twin.report.name}" if twin.report.exists() else None
    publishing.publish(folder, twin.metrics() | generated | {"report": report}, context, report=False)
