"""The LightningModule. It is handed a network, a loss and an optimiser factory, and knows none of their insides."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor

import lm
from lm import files
from lm.errors import UserError
from lm.inference.evaluation import perplexity
from lm.models.affixes import affixes_of
from lm.models.contract import try_out
from lm.models.cores import SHIPPED
from lm.models.loss import SampledLoss, exact_totals
from lm.models.network import Network
from lm.models.noise import Noise
from lm.models.state import State, mapped
from lm.storage import migrations
from lm.text.corpus import Corpus
from lm.text.memory import Memory
from lm.text.vocabulary import PAD
from lm.training import schedule
from lm.training.averaging import follow
from lm.training.batches import Batch, features_of
from lm.training.optimizers import OptimizerFactory

_FEW_EPOCHS = 3  # too few to overfit, so that the training text can stand in for held-out text


class LanguageModule(pl.LightningModule):
    def __init__(self, network: Network, loss: SampledLoss, optimizer: OptimizerFactory, seed: int = 0) -> None:
        super().__init__()
        self.network, self.loss, self.optimizer_factory, self.seed = network, loss, optimizer, seed
        self._learner = copy.deepcopy(network) if optimizer.settings.averaging else None
        if self._learner:
            network.requires_grad_(False)
        self.progress = 0.0  # the share of the schedule that is done
        self.bypassed = False  # whether the last fit trained something else in place of the cores
        self.excess: Tensor | None = None  # in place of the corpus's `log_excess`, where a starting model knows better
        self.anchors: dict[str, Tensor] = {}  # that model's weights, towards which these decay
        self.memories: tuple[Memory, ...] = ()  # of what that model has trained on
        self._first_bias = network.output_bias.detach().clone()
        self._vocabulary: str | None = None  # a digest of the one that the weights belong to
        self._state: State | None = None
        self._state_before: State | None = None  # the batch; some optimisers go through it several times
        self._held_out_state: State | None = None
        self._totals = torch.zeros(4)
        self._validated: dict[int, float] = {}  # the latest validation loss, under its step
        self._concluded = False
        self._checked = ""  # the cores, as they looked when they last kept the contract

    @property
    def learner(self) -> Network:
        """The network that takes the steps. `network`, which is measured and exported, is it or its average."""
        return self._learner or self.network

    def setup(self, stage: str) -> None:
        if stage == "fit":
            if corpus := getattr(self.trainer.datamodule, "corpus", None):  # type: ignore[attr-defined]
                self.start_from(corpus)
            if repr(self.learner) != repr(self.network):
                raise UserError("With averaging, `network` and `learner` need the same parts. Pass yours as core=.")
            self.check()
            self.learner.load_state_dict(self.network.state_dict())  # a fit that resumes loads both after this

    def check(self) -> None:
        """Refuse now what would fail in training, or after it."""
        if self._checked != repr(self.network.cores):
            self.network.autocast_cores = self.learner.autocast_cores = try_out(self.network)
            self.optimizer_factory.try_out()
            self._checked = repr(self.network.cores)

    def meet(self, corpus: Corpus) -> None:
        """Refuse a vocabulary that is not the module's, as far as that is known. Add the parts that follow from it."""
        vocabulary = corpus.codec.vocabulary
        entries = len(self.network.output_bias)
        if len(vocabulary) != entries or self._vocabulary not in (None, files.digest(vocabulary.words)):
            raise UserError(
                f"The data's vocabulary ({len(vocabulary):,} entries) is not the module's ({entries:,}). "
                "Give TextDataModule the text and the settings that the module was made for."
            )
        if orthography := corpus.codec.orthography:
            for network in (self.network, self.learner):
                network.add_forms().habits.copy_(torch.from_numpy(orthography.logits))
        if self.network.settings.init == "informed" and not self.network.affixes:
            affixes = affixes_of(vocabulary.words)
            for network in (self.network, self.learner):
                network.add_affixes(affixes)

    def core_description(self) -> dict[str, Any]:
        kind = type(self.network.cores[0])
        return {"name": next((name for name, shipped in SHIPPED.items() if shipped is kind), kind.__name__)}

    @torch.no_grad()
    def start_from(self, corpus: Corpus) -> None:
        """Draw negatives by frequency and, unless the network was given other weights, start as the unigram model."""
        counts, bias = torch.as_tensor(corpus.counts, dtype=torch.float32) + 0.5, self.network.output_bias
        self.loss.draw_by(counts if self.excess is None else counts - 0.49)
        if self.excess is not None:
            self.loss.excess.copy_(self.excess)
        elif self.network.settings.init == "informed":
            self.loss.excess.copy_(torch.from_numpy(corpus.log_excess()))
        if self.network.settings.init != "torch" and torch.equal(bias.cpu(), self._first_bias):
            bias[PAD + 1 :] = (counts / counts.sum()).log()[PAD + 1 :]
        self._vocabulary = files.digest(corpus.codec.vocabulary.words)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        factory, trainer = self.optimizer_factory, self.trainer
        decay = self.learner.decay_multiples(self.loss.rarity, factory.settings.rare_word_decay)
        anchors = {self.learner.get_parameter(name): each.to(self.device) for name, each in self.anchors.items()}
        groups, clipped = self.learner.parameter_groups(), bool(trainer.gradient_clip_val)
        optimizer = factory(groups, decay, trainer.precision, clipped, anchors)
        if share := self.optimizer_factory.settings.averaging:
            optimizer.register_step_post_hook(
                lambda *_: follow(self.network, self.learner, self.global_step + 1, share)
            )
        return optimizer

    def on_train_start(self) -> None:
        trainer, self._concluded, self._validated = self.trainer, False, {}
        alone = isinstance(trainer.strategy, SingleDeviceStrategy) and self.device.type == "cpu"
        self.learner.sparse = alone and not trainer.gradient_clip_val and self.optimizer_factory.takes_sparse_gradients
        state = self._state if trainer.is_global_zero else None  # a checkpoint holds the first process's alone
        self._state = mapped(lambda part: part.to(self.device), state)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self.progress, self._state_before = schedule.progress(self.trainer), self._state
        if (name := self.optimizer_factory.settings.schedule) != "constant":  # which leaves the rate to callbacks
            for group in self.trainer.optimizers[0].param_groups:
                group["lr"] = group["peak_lr"] * schedule.rate_factor(name, self.global_step, self.progress)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        noise = Noise(self.seed, self.current_epoch, batch_idx, self.global_rank)
        ids = torch.cat([batch.inputs.flatten(), batch.targets])
        candidates = self.loss.candidates(ids, batch.different, self.progress, noise)
        with self.learner.holding(candidates):
            features, state = features_of(self.learner, batch, self._state_before, noise)
            loss: Tensor = self.loss(self.learner, features, batch.targets, candidates, noise)
        self._state = mapped(Tensor.detach, state)
        if schedule.is_log_step(self.trainer, self.global_step + 1):
            self.log("train/objective", loss / max(batch.tokens, 1), batch_size=1)
        return (loss + self.loss.penalty(features[: batch.tokens])) / batch.divisor

    def on_after_backward(self) -> None:
        if not self.global_step:
            trainable = [weight for weight in self.learner.cores.parameters() if weight.requires_grad]
            self.bypassed = bool(trainable) and all(weight.grad is None for weight in trainable)

    def on_train_end(self) -> None:
        self.learner.sparse = False
        self.conclude()

    def conclude(self) -> float | None:
        """The validation loss of the final weights. They are the last step's where their average only lags behind."""
        data, trainer = self.trainer.datamodule, self.trainer  # type: ignore[attr-defined]
        batches = validation = trainer.enable_validation and trainer.val_dataloaders
        if not validation and self._learner and hasattr(data, "corpus") and self.current_epoch <= _FEW_EPOCHS:
            batches = data.held_out(data.corpus.train_sample)
        if not batches or self._concluded:
            return None
        loss = self._validated.get(self.global_step) or self.measure("end", batches)["end/loss"]
        if self._learner and (last := self.measure("end", batches, self._learner)["end/loss"]) < loss:
            self.network.load_state_dict(self._learner.state_dict())
            loss = last
        self._concluded = True
        return loss if validation else None

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Any:
        """Batches are made on their device, and Lightning's walk through one is slow."""
        there = batch.inputs.device == device
        return batch if there else super().transfer_batch_to_device(batch, device, dataloader_idx)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._add_to_totals(self.network, batch, batch_idx)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self.log_dict(figures := self._figures("val"))
        self._validated = {self.global_step: figures["val/loss"]}

    def on_test_epoch_end(self) -> None:
        self.log_dict(self._figures("test"))

    @torch.no_grad()
    def measure(self, name: str, batches: Iterable[Batch], network: Network | None = None) -> dict[str, float]:
        """Exact figures, outside the Trainer's own loops."""
        network = network or self.network
        training = network.training
        with self.trainer.precision_plugin.val_step_context():
            for index, batch in enumerate(batches):
                self._add_to_totals(network.eval(), batch, index)
        network.train(training)
        return self._figures(name)

    @torch.no_grad()
    def exact_loss(self, batches: Iterable[Batch]) -> float:
        """Without a Trainer."""
        for index, batch in enumerate(batches):
            self._add_to_totals(self.network.eval(), batch, index)
        return float(self._totals[0] / self._totals[2])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lm"] = {"format": migrations.CHECKPOINT_FORMAT, "version": lm.__version__}
        checkpoint["lm"] |= {"carried_state": self._state, "vocabulary": self._vocabulary}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = migrations.checkpoint(checkpoint, "The checkpoint")["lm"]
        if self._vocabulary and stored["vocabulary"] not in (None, self._vocabulary):
            raise UserError("The checkpoint's vocabulary is not the data's. Give the text that it was trained on.")
        self._state, self._vocabulary = stored["carried_state"], self._vocabulary or stored["vocabulary"]
        weights = checkpoint["state_dict"]  # `load_from_checkpoint` may turn averaging on or off
        for network in (self.network, self.learner):
            if "network.forms.habits" in weights:
                network.add_forms()
            if "network.affixes.of_words" in weights:
                network.add_affixes(weights["network.affixes.of_words"])
        for name in self.network.state_dict():
            learned = weights.pop(f"_learner.{name}", weights.get(f"network.{name}"))
            if self._learner:
                weights[f"_learner.{name}"] = learned

    def _add_to_totals(self, network: Network, batch: Batch, index: int) -> None:
        features, self._held_out_state = features_of(network, batch, self._held_out_state if index else None)
        totals = exact_totals(network, features, batch.targets)
        self._totals = self._totals + totals if index else totals

    def _figures(self, name: str) -> dict[str, float]:
        nats, right, tokens, forms = self.trainer.strategy.reduce(self._totals.clone(), reduce_op="sum").tolist()
        loss, accuracy = nats / max(tokens, 1), right / max(tokens, 1)
        figures = {f"{name}/loss": loss, f"{name}/perplexity": perplexity(loss), f"{name}/accuracy": accuracy}
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if (traits := getattr(data, "traits", {}).get(name)) and tokens == len(traits.spelling):
            bits = (nats + forms - traits.spelling.sum()) / math.log(2)
            figures[f"{name}/bits_per_character"] = float(bits / traits.characters.sum())
        return figures
