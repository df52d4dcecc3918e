"""What the user asked for: a checked config in which some values may still be `auto`."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lm import files
from lm.config import auto, parts
from lm.config.overrides import PATH_KEYS
from lm.config.schema import Settings
from lm.config.starting import Start, resolved
from lm.errors import UserError
from lm.inference import model_file
from lm.text.corpus import Corpus
from lm.text.corpus_cache import prepare_corpus
from lm.text.reading import TextSource
from lm.text.sources import BUNDLED
from lm.text.spec import CorpusSpec
from lm.training.optimizers import NAMED
from lm.trees import changed, flatten

DECODING_KEYS = ("decoding", "prompts", "prompts_file")  # a trained model serves any values of these
MAX_PROMPTS = 1_000


@dataclass(frozen=True)
class Request:
    config: dict[str, Any]
    overrides: tuple[str, ...] = ()  # as typed, for the command that repeats the run
    home: str = dataclasses.field(default_factory=lambda: str(Path.cwd()))  # where the user's own code is
    rules: auto.Rules | None = None  # for `auto`, in place of today's

    def __post_init__(self) -> None:
        self.settings.strategy()  # refuse a bad config at once

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Request:
        """The request that a run folder began with. Its keys need none of the files that it names."""
        request = cls(
            record["request"], tuple(record["overrides"]), record.get("home") or str(Path.cwd()), record["rules"]
        )
        vars(request).update({name: record[name] for name in ("files", "callback_files", "prompts") if name in record})
        return request

    def to_record(self) -> dict[str, Any]:
        names = ("overrides", "home", "rules", "files", "callback_files", "prompts")
        return {"request": self.config} | {name: getattr(self, name) for name in names}

    @cached_property
    def settings(self) -> Settings:
        """The settings with stand-ins for the `auto` values that depend on the corpus."""
        return self.resolve(auto.choices(auto.Facts(), {}))

    @cached_property
    def corpus(self) -> CorpusSpec:
        return self.settings.data.corpus

    @cached_property
    def start(self) -> Start | None:
        model = self.settings.init_from
        return Start.load(model, self.settings.data.keep_private) if model else None

    def prepared_corpus(self) -> Corpus:
        return prepare_corpus(self.corpus, self.start.earlier if self.start else None)

    @cached_property
    def auto_keys(self) -> list[str]:
        return [key for key, value in flatten(self.config).items() if value == "auto"]

    @cached_property
    def typed_keys(self) -> set[str]:
        return {override.partition("=")[0].lstrip("+") for override in self.overrides}

    @cached_property
    def prompts(self) -> list[str]:
        prompts = list(self.settings.prompts or [])
        if self.settings.prompts_file:
            lines = TextSource(self.settings.prompts_file, tables=False).lines()
            if not any(map(str.strip, lines)):
                raise UserError(f"{self.settings.prompts_file} holds no prompts. Put one on each line.")
            prompts += filter(str.strip, lines)
        if len(prompts) > MAX_PROMPTS:
            raise UserError(f"A run takes at most {MAX_PROMPTS:,} prompts. Use lm generate for more.")
        return prompts

    @cached_property
    def files(self) -> dict[str, str]:
        """The digest of each file that must not change while the run lasts: its text, its code and its first model."""
        spec, optimizer = self.corpus, self.settings.optimizer.name
        texts = {
            path.name if path.is_relative_to(BUNDLED) else str(path): digest
            for role, paths in spec.files.items()
            for path, digest in zip(paths, spec.digests[role], strict=True)
        }
        if model := self.settings.init_from:
            texts[model] = files.file_digest(model_file.locate(model))
        own = [] if optimizer in NAMED else [("optimizer.name", optimizer)]
        return texts | self._sources([*_targets({"core": self.settings.core}), *own])

    @cached_property
    def callback_files(self) -> dict[str, str]:
        """These make another run too, but may be mended before one resumes."""
        return self._sources(_targets({"callbacks": self.settings.callbacks}))

    def _sources(self, targets: Iterable[tuple[str, str]]) -> dict[str, str]:
        parts.importable_from(self.home)
        return {str(path): files.file_digest(path) for path in parts.sources(targets)}

    @cached_property
    def training_key(self) -> str:
        """The same for two requests exactly when they train the same model.

        Keys are worked out whenever they are compared, so a release that adds a setting tells no run from itself.
        """
        flat = flatten(self.settings.model_dump(exclude={*DECODING_KEYS, "logger", "report", "checkpoint_seconds"}))
        flat |= {key: "auto" for key in self.auto_keys if key in flat}
        flat |= {key: len(flat[key] or ()) for key in PATH_KEYS if key in flat} | {"init_from": bool(flat["init_from"])}
        contents = [(Path(name).suffixes[-2:], digest) for name, digest in (self.files | self.callback_files).items()]
        return files.digest(flat, contents)

    @cached_property
    def key(self) -> str:
        decoding = self.settings.strategy().to_dict() | {"name": self.settings.decoding["name"]}
        return files.digest(self.training_key, decoding, self.prompts, self.settings.logger)

    def resolve(self, choices: Mapping[str, Any]) -> Settings:
        values = changed(self.config, {key: choices[key] for key in self.auto_keys if key in choices})
        return Settings.checked(values, may_be_auto=(*choices, "data.val_fraction", "data.min_count"))

    def with_values(self, values: Mapping[str, Any]) -> Request:
        """A copy with new values for these dotted keys."""
        return dataclasses.replace(self, config=changed(self.config, values)) if values else self

    def with_defaults(self, then: Mapping[str, Any], now: Mapping[str, Any]) -> Request:
        """What the same command meant under other defaults."""
        flat = flatten(self.config)
        left_out = (key for key in then if flat[key] == now[key] and not {key, key.partition(".")[0]} & self.typed_keys)
        return self.with_values({key: then[key] for key in left_out})

    def with_start(self, defaults: Mapping[str, Any]) -> Request:
        """With the sizes, the core and the tokeniser of `init_from`'s model. `defaults` tell what the user has set."""
        if not self.settings.init_from:
            return self
        flat = flatten(self.config)
        request = self.with_values({"init_from": resolved(self.settings.init_from, self.home)})
        is_set = {
            key: value != "auto" and (key in self.typed_keys or value != defaults.get(key, value))
            for key, value in flat.items()
        }
        typed_core = any(key.startswith("core") for key in self.typed_keys)
        is_set["core"] = typed_core or not flat["core._target_"].endswith(".LSTM")
        assert request.start
        return request.with_values(request.start.settings(self.config, is_set))

    def with_absolute_paths(self) -> Request:
        """So that the run can be resumed or repeated from any folder."""

        def absolute(value: Any) -> Any:
            if isinstance(value, list):
                return [absolute(path) for path in value]
            return str(self.home / Path(value).expanduser()) if value else value

        flat = flatten(self.config)
        if empty := [key for key in PATH_KEYS if flat[key] in ("", [])]:
            raise UserError(f"{empty[0]} is empty. Give a path, or leave the key out.")
        return self.with_values({key: absolute(flat[key]) for key in PATH_KEYS})


def _targets(config: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, value) for key, value in flatten(config).items() if key.endswith("._target_")]
