"""The language model. Shapes: T time steps, B rows, E embedding size, H hidden size, V vocabulary."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from lm.models import cores, forms
from lm.models.affixes import Affixes
from lm.models.candidates import Candidates
from lm.models.gating import Gated
from lm.models.noise import Noise
from lm.models.recurrent import LSTM
from lm.models.state import CoreState, State, mapped
from lm.settings import NotNegative, Section, Share, Size
from lm.text.vocabulary import PAD

_OUTPUT_NOISE = 0.4  # its deviation, times the dropout


class ModelSettings(Section):
    """The `model` keys. The places of dropout are those of Merity, Keskar and Socher (2017)."""

    embedding_size: Size = 128
    hidden_size: Size = 256
    layers: Annotated[int, Field(ge=1, le=16)] = 1  # each above the first adds its output to the one below
    dropout: Share = 0.3  # on each layer's outputs, and the measure of the next three where they are None
    input_dropout: Share | None = None  # on the embeddings
    recurrent_dropout: Share | None = None  # on a core's weights that are named weight_hh, as torch's are
    word_dropout: Share | None = None  # on whole rows of the embedding
    projection_dropout: Share = 0.0  # on what the output layer reads
    input_noise: NotNegative = 0.0  # the deviation of Gaussian noise on the embeddings
    tie_weights: bool | Literal["gated"] = True  # the embeddings also score the output (Press and Wolf 2017)
    # `informed` is `tuned`, plus affixes, discounted counts and noise on the outputs
    init: Literal["informed", "tuned", "torch"] = "tuned"

    def rate(self, given: float | None, times_dropout: float) -> float:
        return times_dropout * self.dropout if given is None else given


class ParameterGroups(NamedTuple):
    matrices: list[nn.Parameter]
    vectors: list[nn.Parameter]  # and all else that is no matrix
    tables: list[nn.Parameter]  # a row for each word
    output_bias: list[nn.Parameter]


class Network(nn.Module):
    def __init__(self, entries: int, settings: ModelSettings, core: cores.CoreFactory = LSTM) -> None:
        super().__init__()
        self.settings, embedding_size, hidden_size = settings, settings.embedding_size, settings.hidden_size
        self.sparse = False  # whether the word tables get gradients only for the rows that a batch used
        self.autocast_cores = True  # false for one whose operations cannot mix precisions
        self.embedding = nn.Embedding(entries, embedding_size)
        self.input_sizes = [embedding_size] + [hidden_size] * (settings.layers - 1)
        self.cores = nn.ModuleList(cores.build(core, size, hidden_size) for size in self.input_sizes)
        self.projection = nn.Linear(hidden_size, embedding_size) if settings.tie_weights else None  # lets sizes meet
        self.gated = Gated(hidden_size, embedding_size, settings.dropout) if settings.tie_weights == "gated" else None
        head = nn.Linear(embedding_size if settings.tie_weights else hidden_size, entries)
        self.head_weight = None if settings.tie_weights else head.weight
        self.output_bias = head.bias
        self.forms: forms.Forms | None = None
        self.affixes: Affixes | None = None
        self.input_scale = 1.0
        self._held: tuple[Candidates | None, Tensor] | None = None
        with torch.no_grad():
            if settings.init != "torch":
                self.input_scale = 4.0  # embeddings small enough to score with are too faint as inputs
                self.embedding.weight.normal_(std=0.05)
                for layer in self.cores:
                    if isinstance(layer, LSTM):
                        layer.open_forget_gates()
            self.output_bias[PAD] = -1e4  # padding gets no probability, and so no gradient

    def add_forms(self) -> forms.Forms:
        """For an open vocabulary, which the network may learn of only when it meets its data."""
        if self.forms is None:
            self.forms = forms.Forms(len(self.output_bias), self.settings.embedding_size, self.settings.hidden_size)
            self.forms.to(self.output_bias.device).requires_grad_(self.output_bias.requires_grad)
        return self.forms

    def add_affixes(self, of_words: Tensor) -> None:
        if self.affixes is None:
            self.affixes = Affixes(of_words, self.settings.embedding_size)
            self.affixes.to(self.output_bias.device).requires_grad_(self.output_bias.requires_grad)

    def embeddings(self, words: Tensor | None = None) -> Tensor:
        """Of these words, or of all."""
        if self._held:
            candidates, rows = self._held
            if words is None or (candidates and words is candidates.words):
                return rows
            return functional.embedding(candidates.places.take(words) if candidates else words, rows)
        if words is None:
            return self.affixes().add_(self.embedding.weight) if self.affixes else self.embedding.weight
        own = functional.embedding(words, self.embedding.weight, sparse=self.sparse)
        return own + self.affixes(words, self.sparse) if self.affixes else own

    @contextmanager
    def holding(self, candidates: Candidates | None) -> Iterator[None]:
        """Look up these words, or all, once for a whole step, so that each word table gets one small gradient."""
        self._held = candidates, self.embeddings(candidates.words if candidates else None)
        try:
            yield
        finally:
            self._held = None

    def output_weights(self, words: Tensor | None = None) -> Tensor:
        if self.head_weight is None:
            return self.embeddings(words)
        return self.head_weight if words is None else functional.embedding(words, self.head_weight, sparse=self.sparse)

    def decay_multiples(self, rarity: Tensor, power: float) -> list[Tensor]:
        """For each table, a column. Affixes decay twice as fast as words, and more evenly."""
        multiples = [rarity[:, None] ** power] * (1 + (self.head_weight is not None))
        return multiples + ([2 * self.affixes.rarity(rarity)[:, None] ** (power / 2)] if self.affixes else [])

    def parameter_groups(self) -> ParameterGroups:
        tables = [
            table
            for table in (self.embedding.weight, self.head_weight, self.affixes and self.affixes.weight)
            if isinstance(table, nn.Parameter)
        ]
        small = list(self.forms.parameters()) if self.forms else []  # too few rows to be worth whitening
        others = [p for p in self.parameters() if all(p is not each for each in (*tables, self.output_bias))]
        matrices = [p for p in others if p.ndim == 2 and all(p is not each for each in small)]
        vectors = [p for p in others if all(p is not each for each in matrices)]
        return ParameterGroups(matrices, vectors, tables, [self.output_bias])

    def forward(self, ids: Tensor, state: State | None = None, noise: Noise | None = None) -> tuple[Tensor, State]:
        """The features (T, B, H) after each of `ids` (T, B). Dropout acts only when `noise` is given."""
        settings = self.settings
        ids, written = forms.split(ids) if self.forms else (ids, ids)
        x = self.embeddings(ids) * self.input_scale  # (T, B, E)
        if noise:
            if words := settings.rate(settings.word_dropout, 0.2):
                x = x * noise.mask(self.embedding.num_embeddings, words, x)[ids, None]
            x = noise.blur(noise.drop(x, settings.rate(settings.input_dropout, 1)), settings.input_noise)
        if self.forms:
            x = x + functional.embedding(written, self.forms.embedding)
        states = []
        for layer, core in enumerate(self.cores):
            with nullcontext() if self.autocast_cores else torch.autocast(ids.device.type, enabled=False):
                output, after = self._through(core, x, state[layer] if state else None, noise)
            x = x + output if layer else output
            states.append(after)
        return x, tuple(states)

    def _through(
        self, core: nn.Module, x: Tensor, state: CoreState | None, noise: Noise | None
    ) -> tuple[Tensor, CoreState]:
        """A core gets fp32, as any layer after an embedding does; autocast takes it from there."""
        arguments = mapped(lambda tensor: tensor.float() if tensor.is_floating_point() else tensor, (x, state))
        if noise is None:
            return core(*arguments)  # type: ignore[no-any-return]
        rate = self.settings.rate(self.settings.recurrent_dropout, 0.6)
        masked = {name: noise.drop(weight, rate) for name, weight in recurrent_weights(core).items() if rate}
        with noise.seeded(x.device):
            output, after = torch.func.functional_call(core, masked, arguments) if masked else core(*arguments)
        deviation = _OUTPUT_NOISE * self.settings.dropout * (self.settings.init == "informed")
        return noise.blur(noise.drop(output, self.settings.dropout), deviation), after

    def after_prefixes(self, prefixes: Tensor, noise: Noise | None = None) -> Tensor:
        """The features (B, H) after each left-padded prefix (T, B).

        Padding would move the state, so each row is rotated until its padding comes last.
        """
        time, batch = (torch.arange(size, device=prefixes.device) for size in prefixes.shape)
        padding = (prefixes == PAD).sum(dim=0)
        features, _ = self(prefixes.gather(0, (time[:, None] + padding) % len(time)), noise=noise)
        last: Tensor = features[len(time) - 1 - padding, batch]
        return last

    def project(self, features: Tensor, noise: Noise | None = None) -> Tensor:
        """Features in the space of `output_weights`."""
        projected: Tensor = features if self.projection is None else self.projection(features)
        if self.gated:
            projected = projected + self.gated(features, noise)
        return noise.drop(projected, self.settings.projection_dropout) if noise else projected

    def log_probabilities(self, features: Tensor) -> Tensor:
        return functional.linear(self.project(features), self.output_weights(), self.output_bias).log_softmax(dim=-1)


def recurrent_weights(core: nn.Module) -> dict[str, Tensor]:
    return {name: weight for name, weight in core.named_parameters() if "weight_hh" in name}
