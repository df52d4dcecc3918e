"""The commands that use a trained model. Each imports what it needs, so that `--help` is instant."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lm
from lm import files, terminal
from lm.errors import UserError

if TYPE_CHECKING:
    from lm.inference.predictor import Predictor

_model = click.argument("model", type=click.Path(path_type=Path))
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_cache = click.option("--cache", is_flag=True, help="Adapt to the text with the neural cache.")
_encoding = click.option("--encoding", default="auto", help="For a file whose encoding is not detected.")
_column = click.option("--column", help="The column of a table that holds the text.")


class PromptCommand(click.Command):
    """A prompt such as "- first" or "-5 degrees" is text, not an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if len(args) > 1 and "--" not in args and args[1].startswith("-") and " " in args[1].partition("=")[0]:
            args = [*args[2:], "--", *args[:2]]
        return super().parse_args(ctx, args)


def _percent(share: float) -> str:
    return f"{share:6.1%}" if share >= 0.0005 else " <0.1%"


def _load(model: Path, prompt: str) -> Predictor:
    predictor = lm.Predictor.load(model)
    if unknown := predictor.unknown_words(prompt):
        terminal.note(f"Not in the vocabulary: {', '.join(unknown)}")
    return predictor


@click.command(cls=PromptCommand)
@_model
@click.argument("prompt")
@click.option("-k", default=5, show_default=True, help="How many words.")
@click.option("--starts-with", default="", metavar="TEXT", help="Complete a partly typed word.")
@_cache
@click.option("--plot", type=click.Path(path_type=Path), metavar="FILE", help="Draw the chart: .png, .svg or .pdf.")
@_json
def predict(model: Path, prompt: str, k: int, starts_with: str, cache: bool, plot: Path | None, as_json: bool) -> None:
    """Show the likeliest words after PROMPT."""
    suggestions = _load(model, prompt).next_words(prompt, k, starts_with=starts_with, cache=cache)
    if plot:
        from lm.reporting import charts, run_plots

        charts.save(run_plots.top_words([(prompt, [(each.word, each.probability) for each in suggestions])]), plot)
    if as_json:
        print(terminal.to_json([dataclasses.asdict(suggestion) for suggestion in suggestions]))
    elif suggestions:
        terminal.show_table([], [(s.word, _percent(s.probability), terminal.bar(s.probability)) for s in suggestions])
    else:
        terminal.note(f"No word in the vocabulary starts with {starts_with!r}.")


@click.command(cls=PromptCommand)
@_model
@click.argument("prompt")
@click.option(
    "--decoding", metavar="NAME", help="greedy, temperature, top_k, top_p, recite or beam. Default: the model's."
)
@click.option("--temperature", type=float, help="Below 1 is safer, above 1 wilder; also for top_k and top_p.")
@click.option("--top-k", type=int, help="Draw among this many words.")
@click.option("--top-p", type=float, help="Draw among the words that make up this probability.")
@click.option("--beams", type=int, help="The width of the beam search.")
@click.option("--length-penalty", type=float, help="Higher favours longer results in a beam search.")
@click.option("--no-repeat", type=int, metavar="N", help="Never repeat N words in a row.")
@click.option("--words", type=int, metavar="N", help="Go on for N words and marks, past ends of sequences.")
@click.option("--samples", default=1, metavar="N", help="How many continuations.")
@click.option("--seed", type=int, help="Makes sampling repeatable.")
@_json
def generate(model: Path, prompt: str, as_json: bool, **options: Any) -> None:
    """Continue PROMPT to the end of its line or sentence."""
    predictor = _load(model, prompt)
    if as_json:
        print(terminal.to_json([dataclasses.asdict(each) for each in predictor.generate_scored(prompt, **options)]))
        return
    texts = predictor.generate_many(prompt, **options)
    if len(texts) > 1 and len(set(texts)) == 1:
        terminal.note("The samples are all alike. For variety, use --top-p 0.9 or a higher --temperature.")
    terminal.say(("\n\n" if any("\n" in text for text in texts) else "\n").join(texts))


@click.command(cls=PromptCommand)
@_model
@click.argument("prompt")
@click.option("--min-probability", default=0.5, show_default=True, metavar="P", help="How sure the model must be.")
@_cache
@_json
def complete(model: Path, prompt: str, min_probability: float, cache: bool, as_json: bool) -> None:
    """Offer the rest of the phrase, where the model is sure."""
    found = lm.Predictor.load(model).complete(prompt, min_probability, cache=cache)
    if as_json:
        print(terminal.to_json([dataclasses.asdict(each) for each in found]))
    elif found:
        terminal.show_table([], [(f"{each.probability:4.0%}", f"{prompt}[{each.text}]") for each in found])
    else:
        terminal.note(f"Nothing is {min_probability:.0%} sure to follow. Lower --min-probability, or try lm predict.")


@click.command()
@_model
@click.argument("file")
@_cache
@click.option("--keystrokes", is_flag=True, help="Also the keys saved by three suggestions.")
@_encoding
@_column
@_json
def evaluate(model: Path, file: str, as_json: bool, **options: Any) -> None:
    """Bits per character, perplexity and accuracy on FILE."""
    result = lm.Predictor.load(model).evaluate(file, **options)
    if as_json:
        left_out = ["costs", *["keystroke_savings"] * (not options["keystrokes"])]
        print(terminal.to_json({name: value for name, value in vars(result).items() if name not in left_out}))
        return
    label = " with the cache" if options["cache"] else ""
    rows = [
        ("Tokens", f"{result.tokens:,}"),
        (f"Perplexity{label}", f"{result.perplexity:.2f}"),
        ("Unknown words", f"{result.oov_rate:.2%}"),
        (f"Top-1, 3, 5 accuracy{label}", f"{result.top1:.1%}, {result.top3:.1%}, {result.top5:.1%}"),
    ]
    if result.bits_per_character is not None:
        rows.insert(
            0, (f"Bits per character{label}", f"{result.bits_per_character:.3f}, over {result.characters:,} characters")
        )
    if result.keystroke_savings is not None:
        rows.append((f"Keystrokes saved{label}", f"{result.keystroke_savings:.1%}"))
    terminal.show_table([], rows)


@click.command()
@_model
@click.argument("file")
@_encoding
@_column
@_json
@click.option("--csv", "as_csv", is_flag=True, help="Print a row a word, with a table's other columns.")
def score(model: Path, file: str, encoding: str, column: str | None, as_json: bool, as_csv: bool) -> None:
    """Score each line and word of FILE; - is standard input."""
    from lm.cli import scores
    from lm.text.reading import TextSource

    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    predictor = lm.Predictor.load(model)
    show = scores.print_json if as_json else scores.print_csv if as_csv else scores.print_table
    show(predictor, TextSource(file, encoding, column, predictor.codec.reading))


@click.command()
@_model
@click.option("--cache/--no-cache", default=True, help="Adapt to what you type (on by default).")
def shell(model: Path, cache: bool) -> None:
    """Type with live suggestions; Tab accepts one."""
    from lm.cli.shell import run_shell

    run_shell(lm.Predictor.load(model), cache)


@click.command()
@_model
@click.argument("out")
@click.option("--int8", is_flag=True, help="Store weights in 8 bits: about a quarter of the size.")
def export(model: Path, out: str, int8: bool) -> None:
    """Write the model file to OUT; to a FOLDER/, with model.json."""
    from lm.inference import model_file, quantizing

    to_folder = out.endswith(("/", os.sep)) or Path(out).is_dir()
    targets = [Path(out, "model.onnx"), Path(out, "model.json")] if to_folder else [Path(out)]
    if taken := [target for target in targets if target.exists()]:
        raise UserError(f"{taken[0]} exists already. Give a new name.")
    graph, info = model_file.load_graph(model)
    files.write(
        targets[0], model_file.serialize((quantizing.to_int8(graph) if int8 else graph).SerializeToString(), info)
    )
    if to_folder:
        files.write(targets[1], model_file.metadata(info) + "\n")
    before = model_file.locate(model).stat().st_size
    terminal.say(f"{targets[0]}: {targets[0].stat().st_size / 1e6:.2f} MB, from {before / 1e6:.2f} MB")
