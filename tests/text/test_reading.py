import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm import UserError, machine
from lm.text.reading import TextSource
from lm.text.sources import find_files

TEXTS = ["The café is open, isn’t it?", 'She said "yes"; we went in.', "Größe matters to the naïve reader."]


def read(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [line for line in TextSource(path, **options).lines() if line]


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


def table(header="id,text", row="{0},{1}"):
    return header + "\n" + "".join(row.format(i, quoted(text), text) + "\n" for i, text in enumerate(TEXTS))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_line_endings_and_gzip_give_the_same_lines(tmp_path, encoding, newline, pack):
    assert read(tmp_path / "a.txt", pack(newline.join(TEXTS).encode(encoding))) == TEXTS


@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_unicode_survives_decoding(tmp_path, text, encoding):
    assert read(tmp_path / "a.txt", f"a {text}".encode(encoding), tables=False) == [f"a {text}"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_is_still_read(tmp_path, encoding):
    assert read(tmp_path / "a.txt", ("plain words\n" * 200_000 + "the café\n").encode(encoding))[-1] == "the café"


def test_any_other_encoding_can_be_named(tmp_path):
    assert read(tmp_path / "a.txt", "Привет, мир".encode("cp1251"), encoding="cp1251") == ["Привет, мир"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table()),
        ("a.csv", table("id;text", "{0};{1}")),
        ("a.csv", "sep=;\n" + table("id;text", "{0};{1}")),
        ("a.csv", "Export of our chat\n\n" + table()),
        ("a.csv", table(",text")),
        ("a.csv", table("id, text", "{0}, {1}")),
        ("a.csv", table("id,text,,", "{0},{1},,") + ",,,\n"),
        ("a.csv", table("when,who,text", "2020-01-0{0} 10:00,Ann Lee,{1}")),
        ("a.csv", table("text", "{1}")),
        ("a.csv", table("text", "{2}")),
        ("a.csv", "sep=,\nOur export\n" + table("text", "{1}")),
        ("a.csv", table().partition("\n")[2]),
        ("a.csv", table() + "id,text\n"),
        ("a.csv", "```csv\n" + table("text", "{1}") + "```\n"),
        ("a.csv", "```csv\n" + table("text,id", "{1},{0}") + "```\n"),
        ("a.tsv", table("id\ttext", "{0}\t{2}")),
        ("a.txt", table("id\ttext", "{0}\t{2}")),
        ("a.txt", table()),
        ("a.csv.gz", gzip.compress(table().encode("utf-16"))),
        ("a.jsonl", "\n".join(json.dumps({"id": i, "text": text}) for i, text in enumerate(TEXTS))),
        ("a.txt", "\n\n".join(json.dumps({"post": {"body": text}, "lang": "en"}) for text in TEXTS)),
        ("a.jsonl", "\n".join(map(json.dumps, TEXTS))),
    ],
)
def test_a_table_gives_its_text_column(tmp_path, name, content):
    assert read(tmp_path / name, content) == TEXTS


@pytest.mark.parametrize(
    "line", ["Well, here is line {}", "\tAn indented line {}", "The line {} ends so,", "It cost 1,00{} then"]
)
def test_prose_with_regular_commas_or_tabs_is_not_a_table(tmp_path, line):
    lines = [line.format(index) for index in range(9)]
    assert read(tmp_path / "a.txt", "\n".join(lines)) == lines


def test_a_quotation_mark_far_into_an_unquoted_tsv_is_text(tmp_path):
    texts = [f"these are words {index}" for index in range(500)] + ['"Hello," he said', '"Never closed', 'but here"']
    assert read(tmp_path / "a.tsv", "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)) == texts


def test_two_text_columns_are_listed_and_one_can_be_chosen(tmp_path):
    content = table("id,question,answer", "{0},what is it {0},{1}")
    with pytest.raises(UserError, match="question, answer"):
        read(tmp_path / "a.csv", content)
    for column in ("answer", "Answer", 3):
        assert read(tmp_path / "a.csv", content, column=column) == TEXTS
    with pytest.raises(UserError, match="no column 'reply'"):
        read(tmp_path / "a.csv", content, column="reply")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", bytes(range(256)) * 9, "binary"),
        ("a.pdf", b"%PDF-1.4", "not text"),
        ("a.gz", gzip.compress(b"some words " * 99)[:-20], "damaged gzip"),
        ("a.csv", table() + "7,one, two words,three\n", "line 5"),
        ("a.csv", table() + '7,"never closed\n8,so on\n9,and on\n', "line 5"),
        ("a.jsonl", json.dumps({"id": "c1", "messages": [{"role": "user", "text": "hi you"}]}), "is a list"),
        ("a.txt", "un café très léger\n".encode() * 9 + b"caf\xe9 noir\n", "partly UTF-8"),
        ("a.csv", "x,y\n1,2\n3,4\n", "no column of text"),
        ("a.csv", "id,user,text\n" + "1,Ann,\n2,Bob Roy,\n" * 3, "no column of text"),
        ("a.jsonl", '{"text": "a b c"}\n{"text": \n', "line 2"),
        ("a.txt", "é word\n".encode() * 200_000 + b"\xff", "not utf-8 throughout"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / name, content)


def test_a_small_archive_of_too_much_text_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "memory_limit", lambda: 50_000_000)
    with pytest.raises(UserError, match="GB of memory"):
        read(tmp_path / "a.gz", gzip.compress(b"a b\n" * 5_000_000))


def names(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")
    return {role: [path.name for path in found] for role, found in find_files([str(folder)], [], []).items()}


def test_a_folder_skips_hidden_files_and_runs(tmp_path):
    found = names(tmp_path, "b.txt", "sub/a.txt", ".hidden", "old/run.json", "old/val.txt", "night_train.txt")
    assert found == {"train": ["b.txt", "night_train.txt", "a.txt"], "val": [], "test": []}


def test_file_names_make_a_ready_made_split(tmp_path):
    found = names(tmp_path, "ptb.train.txt", "ptb.dev.txt", "ptb.test.txt", "README.md")
    assert found == {"train": ["ptb.train.txt"], "val": ["ptb.dev.txt"], "test": ["ptb.test.txt"]}


@pytest.mark.parametrize(
    "files",
    [
        ("train.txt", "test.txt", "notes.txt"),
        ("train.txt", "train_test.txt"),
        ("ptb.txt", "ptb.valid.txt"),
        ("a.txt", "testSet.txt"),
    ],
)
def test_a_name_that_leaves_the_split_in_doubt_is_an_error(tmp_path, files):
    with pytest.raises(UserError, match="in doubt"):
        names(tmp_path, *files)
