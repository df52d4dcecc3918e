"""What earlier releases stored, turned into today's form as it is opened. Nothing else knows of their formats.

A key that is simply new needs nothing here: where it is absent, it has its field's default. A migration is for a
default that has changed, and for what has moved.
"""

import re
from typing import Any

from lm import files
from lm.trees import changed, flatten

FOLDER_FORMAT, CHECKPOINT_FORMAT, MODEL_FORMAT = 4, 3, 2

# Under each format, what a command meant by leaving these keys out, in the folders before it.
_DEFAULTS_BEFORE: dict[int, dict[str, Any]] = {
    2: {"optimizer.averaging": 0.0, "optimizer.rare_word_decay": 0.0},
    3: {"model.input_noise": 0.0, "model.input_dropout": None, "model.word_dropout": None},
    4: {
        "data.keep_private": True,
        "data.copies": "exact",
        "data.tokenizer": "nltk",
        "data.lowercase": True,
        "data.window": 32,
        "model.init": "tuned",
        "decoding.name": "greedy",
    },
}
_AUTO_BEFORE_4: dict[str, Any] = {
    "model.embedding_size": [128, 128, 192, 256, 256],
    "model.hidden_size": [256, 320, 384, 448, 448],
    "model.dropout": [0.5, 0.48, 0.35, 0.22, 0.05],
    "model.input_noise, times dropout": [1.2, 1.2, 0.7, 0.7, 0.7],
    "model.input_dropout, times dropout": [0.25, 0.25, 0.6, 0.7, 0.7],
    "model.word_dropout, times dropout": [0.05] * 5,
    "loss.negatives": [768] * 5,
    "loss.activation_penalty": [3, 3, 2, 1, 0],
    "optimizer.lr": [0.01, 0.01, 0.008, 0.006, 0.004],
    "optimizer.weight_decay": [0.04] * 5,
    "optimizer.embedding_lr_scale": [1.5] * 5,
    "optimizer.rare_word_decay": [0.7, 0.7, 0.7, 0.7, 0],
    "optimizer.averaging": [0.25, 0.25, 0.15, 0.1, 0],
    "trainer.max_epochs": [40, 36, 13, 6, 2],
    "share of those epochs with padding": [1, 1, 0.8, 0.7, 0.7],
    "tokens a step": [384, 512, 1024, 1536, 1536],
    "epochs in which an embedding decays by e": [1.2] * 5,
    "unit of sizes": [64] * 5,
}


def record(stored: Any, name: object) -> dict[str, Any]:
    """A run.json or a sweep.json. Its work began under its `defaults` and `rules`, where today's differ."""
    files.check_format(name, stored.get("format") if isinstance(stored, dict) else None, FOLDER_FORMAT)
    defaults: dict[str, Any] = {}
    for number, before in sorted(_DEFAULTS_BEFORE.items(), reverse=True):
        defaults |= before if stored["format"] < number else {}
    request = {"request": _completed(stored["request"])} if "request" in stored else {}
    return {"rules": _AUTO_BEFORE_4 if stored["format"] < 4 else None, **stored, **request, "defaults": defaults}


def config(stored: dict[str, Any]) -> dict[str, Any]:
    """A config.yaml, which has no format of its own."""
    if "core" not in stored and stored["optimizer"]["name"] == "adam":  # which took no notice of this key
        stored = changed(stored, {"optimizer.rare_word_decay": 0.0})
    return _completed(stored)


def _completed(stored: dict[str, Any]) -> dict[str, Any]:
    known = flatten(stored)
    missing = {key: value for before in _DEFAULTS_BEFORE.values() for key, value in before.items() if key not in known}
    return {
        "core": {"_target_": "lm.models.recurrent.LSTM"},
        "callbacks": {},
        "logger": {},
        "init_from": None,
    } | changed(stored, missing)


def model_metadata(stored: Any, name: object) -> dict[str, Any]:
    files.check_format(name, stored.get("format") if isinstance(stored, dict) else None, MODEL_FORMAT)
    if stored["format"] < 2:
        stored = {**stored, "text": stored["text"] | {"orthography": None}, "cache": stored["cache"] | {"surprise": 0}}
        return {**stored, "core": {"name": "lstm"}, "memories": []}
    return dict(stored)


def checkpoint(stored: dict[str, Any], name: object) -> dict[str, Any]:
    """Changes `stored` itself, as Lightning's hook needs."""
    own = stored.get("lm", {}) if isinstance(stored, dict) else {}
    files.check_format(name, own.get("format"), CHECKPOINT_FORMAT)
    if own["format"] < 3:
        weights = stored["state_dict"]
        for key in list(weights):
            weights[re.sub("^proposal$", "loss.proposal", key).replace(".lstms.", ".cores.")] = weights.pop(key)
        if state := own["carried_state"]:  # the layers were stacked
            own["carried_state"] = tuple(zip(*(part.split(1) for part in state), strict=True))
        own.setdefault("vocabulary", None)
        for group in (group for optimizer in stored.get("optimizer_states", ()) for group in optimizer["param_groups"]):
            if "betas" in group:  # Adam applied the decay itself
                group["weight_decay"] = 0.0
        callbacks = stored.get("callbacks", {})
        for key in [key for key in callbacks if key.startswith("EarlyStopping")]:
            callbacks["Patience"] = callbacks.pop(key)
        own["format"] = CHECKPOINT_FORMAT
    return stored
