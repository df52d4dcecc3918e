"""The LightningModule: a `Network` with its loss, optimiser and schedule."""

import copy
import math
from collections.abc import Iterable
from typing import Any, Literal

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor

import lm
from lm import files
from lm.errors import UserError, require
from lm.inference.evaluation import perplexity
from lm.text.vocabulary import PAD, Ids, Vocabulary
from lm.training import schedule as schedules
from lm.training.averaging import follow
from lm.training.batches import PREFIX_GROUP, Batch
from lm.training.loss import exact_totals, summed_loss
from lm.training.network import Init, Network, State
from lm.training.noise import Noise, Rates
from lm.training.optimizer import Whitened

CHECKPOINT_FORMAT = 2
OptimizerName = Literal["whitened", "adam"]

# The sampled softmax overrates rare words a little; more candidates near the end correct that cheaply.
_FINAL_SHARE, _FINAL_CANDIDATES = 0.1, 3


class LanguageModel(pl.LightningModule):
    """`entries` is `len(data.vocabulary)`; the others are the `model`, `loss` and `optimizer` keys."""

    proposal: Tensor

    def __init__(
        self,
        entries: int,
        embedding_size: int = 128,
        hidden_size: int = 256,
        layers: int = 1,
        dropout: float = 0.3,
        tie_weights: bool = True,
        init: Init = "tuned",
        negatives: int | None = 256,
        activation_penalty: float = 0.0,
        optimizer: OptimizerName = "whitened",
        lr: float = 6e-3,
        weight_decay: float = 0.1,
        embedding_lr_scale: float = 2.5,
        embedding_decay_scale: float = 1.0,
        schedule: schedules.Schedule = "decay",
        seed: int = 0,
        *,
        rare_word_decay: float = 0.0,
        averaging: float = 0.0,
        input_dropout: float | None = None,
        word_dropout: float | None = None,
        recurrent_dropout: float | None = None,
        projection_dropout: float = 0.0,
        input_noise: float = 0.0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        for name, value in self.hparams.items():
            if name.endswith(("dropout", "averaging")) and value is not None:
                require(name, value, 0, 1)
        rates = Rates.of(dropout, input_dropout, recurrent_dropout, word_dropout, projection_dropout, input_noise)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network = Network(entries, embedding_size, hidden_size, layers, rates, tie_weights, init)
        self._learner = copy.deepcopy(self.network) if averaging else None
        self.network.requires_grad_(not averaging)
        self.register_buffer("proposal", torch.ones(entries))  # how readily each word is drawn as a negative
        self.progress = 0.0
        self._counts_known = False
        self._vocabulary: str | None = None  # a digest of the one last trained on
        self._state: State | None = None
        self._held_out_state: State | None = None
        self._totals = torch.zeros(3)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_current_fx_name":  # Lightning sets it about 45 times a step, and nn.Module's checks are slow
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    @property
    def learner(self) -> Network:
        """The network that takes the steps. `network`, which is measured and exported, is it or its average."""
        return self._learner or self.network

    def setup(self, stage: str) -> None:
        corpus = getattr(self.trainer.datamodule, "corpus", None)  # type: ignore[attr-defined]
        if stage == "fit":
            if corpus:
                self.require_vocabulary(corpus.codec.vocabulary, same_words=False)
                self._vocabulary = files.digest(corpus.codec.vocabulary.words)
                if not self._counts_known:
                    self.start_from_counts(corpus.counts)
            self.learner.load_state_dict(self.network.state_dict())  # a fit that resumes loads both after this

    def require_vocabulary(self, vocabulary: Vocabulary, same_words: bool = True) -> None:
        """Refuse one that is not the module's, as far as that is known."""
        other_words = same_words and self._vocabulary not in (None, files.digest(vocabulary.words))
        if len(vocabulary) != len(self.proposal) or other_words:
            raise UserError(
                f"The data's vocabulary ({len(vocabulary):,} entries) is not the module's ({len(self.proposal):,}). "
                "Give TextDataModule the text and the settings that the module was made for."
            )

    @torch.no_grad()
    def start_from_counts(self, counts: Ids) -> None:
        """Draw negatives by the root of their frequency, and start as the unigram model."""
        smoothed = torch.as_tensor(counts, dtype=torch.float32) + 0.5
        self.proposal.copy_(smoothed.sqrt())
        if self.hparams["init"] == "tuned":
            self.network.output_bias[PAD + 1 :] = (smoothed / smoothed.sum()).log()[PAD + 1 :]
        self._counts_known = True

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings, network = self.hparams, self.learner
        tables = [table for table in (network.embedding.weight, network.head_weight) if table is not None]
        others = [p for p in network.parameters() if all(p is not t for t in (*tables, network.output_bias))]
        lr, table_lr, decay = settings["lr"], settings["lr"] * settings["embedding_lr_scale"], settings["weight_decay"]
        groups = [
            {"params": [p for p in others if p.ndim == 2], "peak_lr": lr, "weight_decay": decay, "whiten": True},
            {"params": [p for p in others if p.ndim == 1], "peak_lr": lr, "weight_decay": decay},
            {"params": tables, "peak_lr": table_lr, "weight_decay": decay * settings["embedding_decay_scale"]},
            {"params": [network.output_bias], "peak_lr": table_lr, "weight_decay": 0.0},
        ]
        optimizer: torch.optim.Optimizer
        if settings["optimizer"] == "adam":
            # Fused, it takes fp16's gradients still scaled, and neither clipping nor logged norms could be right.
            fused = not self.trainer.gradient_clip_val and self.trainer.precision != "16-mixed"
            optimizer = torch.optim.AdamW(groups, lr, fused=fused)
        else:
            rarity = (self.proposal.log().mean() - self.proposal.log()).exp()
            dtype = torch.bfloat16 if self.trainer.precision == "bf16-mixed" else torch.float32
            optimizer = Whitened(groups, lr, dtype, rarity[:, None] ** settings["rare_word_decay"])
        if share := settings["averaging"]:
            optimizer.register_step_post_hook(lambda *_: follow(self.network, network, self.global_step + 1, share))
        return optimizer

    def on_train_start(self) -> None:
        trainer = self.trainer
        plain = (
            isinstance(trainer.strategy, SingleDeviceStrategy)
            and not trainer.gradient_clip_val
            and self.device.type == "cpu"
        )
        self.learner.sparse = plain and self.hparams["optimizer"] == "whitened"
        state = self._state if trainer.is_global_zero else None  # a checkpoint holds the first process's alone
        self._state = state and (state[0].to(self.device), state[1].to(self.device))

    def on_train_end(self) -> None:
        self.learner.sparse = False

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Any:
        """Batches are made on their device, and Lightning's walk through one is slow."""
        there = batch.inputs.device == device
        return batch if there else super().transfer_batch_to_device(batch, device, dataloader_idx)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self.progress = schedules.progress(self.trainer)
        factor = schedules.rate_factor(self.hparams["schedule"], self.global_step, self.progress)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak_lr"] * factor

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        noise = Noise(self.hparams["seed"], self.current_epoch, batch_idx, self.global_rank)
        features, state = _features(self.learner, batch, self._state, noise)
        self._state = state and (state[0].detach(), state[1].detach())
        room = 64 * math.ceil(max(batch.divisor, batch.distinct) / 64)  # for the targets; seldom a new shape
        candidates = self.hparams["negatives"] and self.hparams["negatives"] + room
        if candidates and self.progress > 1 - _FINAL_SHARE:
            candidates *= _FINAL_CANDIDATES
        loss = summed_loss(self.learner, features, batch.targets, self.proposal, candidates, noise) / batch.divisor
        if schedules.is_log_step(self.trainer, self.global_step + 1):
            self.log("train/objective", loss * (batch.divisor / max(batch.tokens, 1)), batch_size=1)
        if penalty := self.hparams["activation_penalty"]:  # Merity, McCann and Socher (2017)
            size = features[: batch.tokens].square().sum(dtype=torch.float32) / features.shape[1]
            loss = loss + size * (penalty / batch.divisor)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._add_to_totals(self.network, batch, batch_idx)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self._figures("val"))

    def on_test_epoch_end(self) -> None:
        self.log_dict(self._figures("test"))

    @torch.no_grad()
    def measure(self, name: str, batches: Iterable[Batch], network: Network | None = None) -> dict[str, float]:
        """Exact figures, outside the Trainer's own loops."""
        with self.trainer.precision_plugin.val_step_context():
            for index, batch in enumerate(batches):
                self._add_to_totals(network or self.network, batch, index)
        return self._figures(name)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lm"] = {"format": CHECKPOINT_FORMAT, "version": lm.__version__}
        checkpoint["lm"] |= {"carried_state": self._state, "vocabulary": self._vocabulary}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        files.check_format("The checkpoint", checkpoint.get("lm", {}).get("format"), CHECKPOINT_FORMAT)
        self._state, self._counts_known = checkpoint["lm"]["carried_state"], True
        self._vocabulary = checkpoint["lm"].get("vocabulary")
        weights = checkpoint["state_dict"]  # `load_from_checkpoint` may turn averaging on or off
        for name in self.network.state_dict():
            learned = weights.pop(f"_learner.{name}", weights.get(f"network.{name}"))
            if self._learner:
                weights[f"_learner.{name}"] = learned

    def _add_to_totals(self, network: Network, batch: Batch, index: int) -> None:
        features, self._held_out_state = _features(network, batch, self._held_out_state)
        totals = exact_totals(network, features, batch.targets)
        self._totals = self._totals + totals if index else totals

    def _figures(self, name: str) -> dict[str, float]:
        loss, right, tokens = self.trainer.strategy.reduce(self._totals.clone(), reduce_op="sum").tolist()
        loss, accuracy = loss / max(tokens, 1), right / max(tokens, 1)
        return {f"{name}/loss": loss, f"{name}/perplexity": perplexity(loss), f"{name}/accuracy": accuracy}


def _features(
    network: Network, batch: Batch, state: State | None, noise: Noise | None = None
) -> tuple[Tensor, State | None]:
    """One row of features for each target, and the state to carry to the next batch."""
    if batch.prefix_lengths:
        groups = zip(batch.inputs.split(PREFIX_GROUP, dim=1), batch.prefix_lengths, strict=True)
        return torch.cat([network.after_prefixes(rows[-length:], noise) for rows, length in groups]), None
    if batch.carried is None or state is None or state[0].shape[1] != len(batch.carried):
        state = None
    else:
        state = state[0] * batch.carried[:, None], state[1] * batch.carried[:, None]
    features, state = network(batch.inputs, state, noise)
    features = features.flatten(0, 1)
    if batch.positions is not None:
        features = features.index_select(0, batch.positions)
    return features, None if batch.carried is None else state
