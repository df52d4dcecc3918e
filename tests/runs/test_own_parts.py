"""Cores, optimisers, callbacks, loggers and presets of the user's own, through the config."""

import csv
import html
import re
import shlex
import shutil
from pathlib import Path

import my_cores
import pytest
import torch
import yaml
from support import QUICK, SMALL, assert_same_run, run, stop_at

import lm

CALLBACK = """
import pathlib
import pytorch_lightning as pl

class Count(pl.Callback):
    def __init__(self, path):
        self.path, self.steps = pathlib.Path(path), 0
    def state_dict(self):
        return {"steps": self.steps}
    def load_state_dict(self, state):
        self.steps = state["steps"]
    def on_train_batch_start(self, *_):
        self.steps += 1
    def on_train_end(self, *_):
        self.path.write_text(str(self.steps))

class Odd(pl.Callback):
    def state_dict(self):
        return {"where": pathlib.Path()}
"""
STREAM = [
    *SMALL,
    "data.layout=stream",
    "data.batch_size=4",
    "data.window=8",
    "trainer.max_epochs=2",
    "model.dropout=0.1",
]


@pytest.mark.parametrize(
    "settings",
    [
        "core=gru optimizer.name=sgd +optimizer.momentum=0.5 optimizer.schedule=cosine",
        "core=rnn model.layers=2 optimizer.name=torch.optim.RMSprop optimizer.lr=0.003",
        "core=transformer core.window=6 optimizer.averaging=0.1",
        "core._target_=my_cores.Gated +core.rank=8 trainer.precision=bf16-mixed",
    ],
)
def test_any_core_and_optimiser_learns_and_resumes_exactly(monkeypatch, settings):
    overrides = [*STREAM, *settings.split()]
    stop_at(monkeypatch, 19, *overrides)
    resumed = lm.resume("run")
    assert resumed.metrics["train_loss"] < resumed.metrics["initial_loss"] - 0.02
    assert_same_run(resumed.folder, lm.train(*overrides))
    typing, text = resumed.predictor.session(cache=False), "What is the fee "
    assert typing.suggest(text)[0].word in [each.word for each in resumed.predictor.next_words(text, 20)]
    assert len(resumed.predictor.generate_many(text, 3, words=9, decoding="beam")) == 3


def test_a_users_core_trains_under_ddp_and_its_model_needs_neither_it_nor_torch():
    shutil.copy(my_cores.__file__, "mine.py")
    settings = ["core._target_=mine.Gated", "trainer.devices=2", "trainer.accelerator=cpu", "hydra.run.dir=run"]
    assert run("train", *STREAM, *settings).returncode == 0
    Path("mine.py").write_text("raise SystemExit('imported')")
    Path("torch.py").write_text("raise SystemExit('imported')")
    for command in ("generate run what", "score run mine.py", "export run small.onnx --int8", "report run"):
        assert (done := run(*command.split())).returncode == 0, done.stderr


def test_cores_sweep_against_one_another_and_an_edited_core_trains_again():
    Path("mine.py").write_text(
        "from torch import nn\nfrom sizes import DEPTH\nCore = lambda **sizes: nn.GRU(**sizes, num_layers=DEPTH)\n"
    )
    sweep = ["train", "-m", "hydra.sweep.dir=sweep", *QUICK, "core._target_=mine.Core,lm.models.recurrent.GRU"]
    for depth in ("1", "2 "):
        Path("sizes.py").write_text(f"DEPTH = {depth}")
        done = run(*sweep)
    assert "1 cell finished already" in done.stderr
    assert "before a change to sizes.py" in done.stdout
    with Path("sweep/leaderboard.csv").open() as file:
        assert [row["trained"] for row in csv.DictReader(file)] == ["true"] * 3


def test_a_cores_key_goes_only_to_the_swept_cores_that_take_it(cli):
    assert cli("train", "-m", "hydra.sweep.dir=sweep", *QUICK, "core=rnn,transformer", "core.blocks=1").status == 0
    cores = [yaml.safe_load(path.read_text())["core"] for path in sorted(Path("sweep").glob("*/config.yaml"))]
    assert [core.get("blocks") for core in cores] == [None, 1]


def test_a_parts_annotations_may_name_what_is_not_imported():
    Path("annotated.py").write_text(CALLBACK.replace("(self, path)", "(self, path: OnlyForTypeCheckers)"))
    run = lm.train(*STREAM, "+callbacks.count._target_=annotated.Count", "+callbacks.count.path=steps")
    assert Path("steps").read_text() == str(run.metrics["steps"])


def test_callbacks_and_loggers_are_recorded_and_they_resume_and_repeat(monkeypatch, cli):
    Path("counting.py").write_text(CALLBACK)
    parts = ["+callbacks.count._target_=counting.Count", "+callbacks.count.path=${hydra:runtime.output_dir}/steps"]
    parts += ["+callbacks.stop={_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/loss}", "logger=csv"]
    parts += ["+callbacks.keep._target_=pytorch_lightning.callbacks.ModelCheckpoint", "data.val_fraction=0.2"]
    stop_at(monkeypatch, 19, *STREAM, *parts)
    Path("counting.py").write_text(CALLBACK + "\n# mended")
    steps = lm.resume("run").metrics["steps"]
    assert cli("train", "--config-path", "run", "hydra.run.dir=again").status == 0
    for folder in map(Path, ("run", "again")):
        assert (folder / "steps").read_text() == str(steps)
        assert list(folder.glob("keep/*.ckpt"))
        logged = "".join(path.read_text() for path in folder.glob("csv/*/metrics.csv"))
        assert all(name in logged for name in ("val/loss", "train/loss", "final/val_perplexity"))
        assert list(folder.glob("tensorboard/events*"))


@pytest.mark.parametrize("place", [0, 1, 3])
def test_presets_come_from_a_folder_named_anywhere_and_the_report_repeats_the_run(cli, place):
    Path("my conf/experiment").mkdir(parents=True)
    Path("my conf/experiment/mine.yaml").write_text(
        "# @package _global_\nmodel: {hidden_size: 12}\ntrainer: {max_epochs: 1}\n"
    )
    arguments = ["experiment=mine", "hydra.run.dir=run", "seed=1"]
    assert cli("train", *arguments[:place], "--config-dir", "my conf", *arguments[place:]).status == 0
    command = shlex.split(html.unescape(re.search("<pre>(lm train .*?)</pre>", Path("run/report.html").read_text())[1]))
    assert lm.train(*command[2:], "report=false").metrics["train_loss"] == lm.Run(Path("run")).metrics["train_loss"]
    assert "hidden_size: 12" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"]])
def test_a_relative_path_survives_a_change_of_folder(cli, sweep):
    Path("a.txt").write_text("one two three\n")
    assert cli("train", *sweep, "data.path=a.txt", "hydra.job.chdir=true", "hydra.run.dir=run", *QUICK).status == 0
    assert len(list(Path("run").rglob("model.onnx"))) == (2 if sweep else 1)
    assert sweep or Path("outputs/latest").resolve() == Path("run").resolve()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+trainer.logger=false", "logger=csv"),
        ("+trainer.callbacks=[]", "+callbacks.NAME"),
        ("+trainer.plugins=[]", "your own Trainer"),
        ("+trainer.overfit_batches=1", "cannot be set"),
        ("core._target_=nowhere.Core", "cannot be imported"),
        ("core._target_=my_cores.Faulty +core.fault=peeks", "later inputs"),
        ("core=gru +core.rank=3", "rank"),
        ("core.rank=3", "Write +core.rank"),
        ("+core.hidden_size=3", "model.hidden_size"),
        ("optimizer.name=sdg", "dotted path"),
        ("optimizer.name=torch.nn.GRU", "not a subclass"),
        ("optimizer.name=torch.optim.SparseAdam", "dense gradients"),
        ("+optimizer.nesterov=true", "nesterov"),
        ("+callbacks.a.path=x", "_target_"),
        ("+callbacks.a._target_=torch.nn.ReLU", "must be a Lightning Callback"),
        ("+callbacks.a._target_=counting.Odd", "could not resume"),
        ("+logger.a._target_=counting.Count", "path"),
        ("data.window=16", "the layout is prefixes"),
        ("data.layout=stream data.max_length=16", "no effect"),
        ("patience=3", "no validation text"),
        ("experiment=numpy_lstm core=gru", "no effect on the NumPy LSTM"),
        ("--config-dir nowhere", "needs a folder"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused_before_training(cli, overrides, message):
    Path("counting.py").write_text(CALLBACK)
    done = cli("train", *overrides.split())
    assert done.status == 1
    assert message in done.err.splitlines()[-1]
    assert not list(Path().glob("outputs/*"))


def test_the_profiler_writes_its_table_and_reloading_the_data_replays_no_epoch():
    plain = lm.train(*STREAM)
    other = lm.train(*STREAM, "+trainer.profiler=simple", "+trainer.reload_dataloaders_every_n_epochs=1")
    assert "training_step" in (other.folder / "fit-profile.txt").read_text()
    assert_same_run(other.folder, plain)


def test_an_optimiser_that_takes_one_group_and_a_closure_takes_its_steps():
    done = lm.train(
        *STREAM, "optimizer.name=torch.optim.LBFGS", "+optimizer.max_iter=1", "+trainer.max_steps=3", "optimizer.lr=0.1"
    )
    state = torch.load(done.folder / "checkpoints/last.ckpt")["optimizer_states"][0]["state"]
    assert state[0]["n_iter"] == 3


def test_a_preset_can_be_tried_with_another_optimiser():
    assert lm.prepare("experiment=ptb_fast", "optimizer.name=adam").module.hparams["optimizer_arguments"] == {}
