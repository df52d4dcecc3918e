import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig

from lm.reporting import run_plots


def test_the_report_is_written_again_from_the_folder_alone(book_run, cli):
    shutil.copytree(book_run.folder, "moved", ignore=shutil.ignore_patterns("plots", "report.html", "checkpoints"))
    assert cli("report", "moved").status == 0
    page = Path("moved/report.html").read_text()
    assert f"{book_run.metrics['val_perplexity']:.1f}" in page
    assert f"{book_run.metrics['baseline_val_perplexity']:.1f}" in page
    assert len(list(Path("moved/plots").iterdir())) == page.count("<img") == 5


def test_each_projector_vector_has_its_word(book_run):
    folder = book_run.folder / "tensorboard"
    (entry,) = text_format.Parse((folder / "projector_config.pbtxt").read_text(), ProjectorConfig()).embeddings
    graph = onnx.load(book_run.folder / "model.onnx").graph
    table = next(onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == "embedding")
    ids = book_run.predictor.codec.vocabulary.ids((folder / entry.metadata_path).read_text().splitlines())
    assert np.loadtxt(folder / entry.tensor_path) == pytest.approx(table[ids], abs=1e-4)


def test_prefix_rows_are_counted_from_the_sequences():
    sequences, rows = (axes.patches[0].get_data().values for axes in run_plots.lengths([(2, 3), (4, 1)], 3).axes)
    assert (sequences.tolist(), rows.tolist()) == ([0, 3, 0, 1], [4, 4, 2])


def test_a_prompt_is_plotted_as_text(faq_run, cli):
    assert cli("predict", faq_run.folder, "$\\frac{$ <b> 今", "--plot", "top.svg").status == 0
    assert "$\\frac{$ &lt;b&gt; 今" in Path("top.svg").read_text()
