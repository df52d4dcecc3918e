"""Two studies on a corpus of your choice; each replaces its files in experiments/results.

python experiments/study.py sizes [CORPUS]   embedding size, hidden size and decoding; default: the FAQ
python experiments/study.py steps CORPUS     from the tutorial's recipe to the defaults, a step at a time
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import LM, RESULTS, pick, record, timed, train
from using_benchmarks import perplexity

_COLUMNS = ["model.embedding_size", "model.hidden_size", "decoding", "rank", "val_perplexity", "train_loss"]
_COLUMNS += ["parameters", "train_seconds", "distance_to_real_text", "generated_repetition", "generated_copied"]

# Each step keeps the ones before it.
STEPS = {
    "held-out text": "experiment=tutorial data.val_fraction=0.1 data.min_count=2 data.unit=auto patience=5",
    "one pass a sentence": "data.layout=sentences data.batch_size=16",
    "streaming": "data.layout=stream",
    "tying": "model.tie_weights=true model.init=tuned",
    "sampled softmax": "loss.negatives=256",
    "dropout": "model.dropout=0.45",
}


def sizes(corpus: list[Path], scratch: Path) -> None:
    """Leaves the sweep, with its report, in outputs/."""
    name, data = (corpus[0].stem, [f"data.path={corpus[0]}"]) if corpus else ("faq", [])
    sweep = Path(f"outputs/sizes_{name}").absolute()
    shutil.rmtree(sweep, ignore_errors=True)
    grid = timed(*LM, "train", "experiment=sweep", f"hydra.sweep.dir={sweep}", *data)
    print(grid.output)
    with (sweep / "leaderboard.csv").open() as source, (RESULTS / f"sizes_{name}.csv").open("w") as target:
        writer = csv.writer(target, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for row in (rows := list(csv.DictReader(source))):
            writer.writerow(f"{float(row[key]):.4g}" if "." in row[key] else row[key] for key in _COLUMNS)
    shutil.copy(sweep / "plots/heatmap.png", RESULTS / f"sizes_{name}.png")
    # The training loops alone, without the start-up, evaluation and reports that 9 separate runs would add.
    alone = sum(float(row["train_seconds"]) for row in rows if row["trained"] == "true")
    record("sweeps", name, {"seconds_45_cells": grid.seconds, "seconds_9_training_loops": round(alone, 1)})


def steps(corpus: list[Path], scratch: Path) -> None:
    common, overrides, results = [f"data.path={corpus[0]}", "report=false"], [], {}
    for index, (name, step) in enumerate([*STEPS.items(), ("the defaults", "")]):
        overrides = overrides + step.split() if step else []
        run = train(folder := scratch / str(index), *common, *overrides)
        results[name] = pick(
            run, "val_perplexity", "baseline_val_perplexity", "best_epoch", "train_seconds", "tokens_per_second"
        )
    results["the cache"] = {"val_perplexity": perplexity(folder, folder / "val.txt", "--cache")}
    record("steps", corpus[0].stem, results)


if __name__ == "__main__":
    studies = {"sizes": sizes, "steps": steps}
    if len(sys.argv) < 2 or sys.argv[1] not in studies:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        studies[sys.argv[1]]([Path(each).resolve() for each in sys.argv[2:]], Path(temporary))
