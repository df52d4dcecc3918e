"""Draws docs/perplexity.png from results/presets.json."""

from measuring import RESULTS

from lm import files
from lm.reporting import charts

_PUBLISHED = {
    "Kneser-Ney 5-gram": 141.2,
    "Zaremba et al. 2014, large": 78.4,
    "AWD-LSTM, 500+ epochs on a GPU": 57.3,
}

with charts.styled():
    measured = files.read_json(RESULTS / "presets.json").items()
    presets = sorted(
        (item for item in measured if not item[0].endswith("_avx2")), key=lambda item: item[1]["share_of_T"]
    )
    shares = [figures["share_of_T"] for _, figures in presets]
    figure = charts.new_figure()
    axes = figure.subplots()
    for key, label, style in (("test_perplexity", "lm", "o-"), ("with_cache_seed_0", "lm with the cache", "x")):
        axes.plot(shares, [figures[key] for _, figures in presets], style, color=charts.BLUE, label=label)
    for name, figures in presets:
        axes.annotate(name, (figures["share_of_T"], figures["test_perplexity"]), (5, 4), textcoords="offset points")
    axes.plot([1], [111.6], "s", color=charts.ORANGE, label="the standard recipe")
    for name, value in _PUBLISHED.items():
        axes.axhline(value, color=charts.GREY, linewidth=0.6)
        axes.text(0.021, value + 1, name, color=charts.GREY)
    axes.set(xscale="log", xlim=(0.02, 7), ylim=(50, 150), title="Penn Treebank on two cores")
    axes.set(xlabel="time of the whole command, in T", ylabel="test perplexity")
    axes.set_xticks([1 / 30, 1 / 10, 1 / 3, 1, 4], ["1/30", "1/10", "1/3", "1", "4"])
    axes.legend(loc=(0.68, 0.68), frameon=True)
    charts.save(figure, RESULTS.parents[1] / "docs/perplexity.png")
