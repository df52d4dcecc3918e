from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm.baselines.kneser_ney import log_probabilities
from lm.inference import ngrams
from lm.text.building import build_corpus
from lm.text.spec import CorpusSpec
from lm.text.vocabulary import END

texts = st.lists(st.lists(st.sampled_from([1, 3, 4, 5, 6]), min_size=1, max_size=8), min_size=1, max_size=25)


def flat(lines):
    return np.array([token for line in lines for token in (*line, END)])


def grams(ids):
    """Each token with up to four before it, back to a start marker."""
    line = ["<s>"]
    for token in ids.tolist():
        line.append(token)
        yield tuple(line[-5:])
        line = ["<s>"] if token == END else line


def plain_kneser_ney(train, query, entries):
    counts = {n: Counter() for n in range(1, 6)}
    for gram in grams(train):
        counts[len(gram)][gram] += 1
    for n in range(5, 1, -1):
        for gram in counts[n]:
            counts[n - 1][gram[1:]] += 1
    discounts, followers = {}, defaultdict(list)
    for n, table in counts.items():
        have = Counter(table.values())
        discounts[n] = [0, 0.5, 1, 1.5]
        if all(have[k] for k in (1, 2, 3, 4)):
            y = have[1] / (have[1] + 2 * have[2])
            estimates = [k - (k + 1) * y * have[k + 1] / have[k] for k in (1, 2, 3)]
            discounts[n] = [0, *estimates] if min(estimates) > 0 else discounts[n]
        for gram, count in table.items():
            followers[gram[:-1]].append(count)

    def probability(gram):
        if not gram:
            return 1 / (entries - 1)
        lower, seen, discount = probability(gram[1:]), followers[gram[:-1]], discounts[len(gram)]
        if not seen:
            return lower
        count = counts[len(gram)][gram]
        return (count - discount[min(count, 3)] + sum(discount[min(c, 3)] for c in seen) * lower) / sum(seen)

    return np.log([probability(gram) for gram in grams(query)])


@given(texts, texts)
def test_it_agrees_with_a_plain_version(train, query):
    assert log_probabilities(flat(train), flat(query), 8) == pytest.approx(
        plain_kneser_ney(flat(train), flat(query), 8)
    )


def test_it_agrees_with_a_plain_version_where_discounts_are_estimated(book):
    corpus = build_corpus(CorpusSpec.of(book, tokenizer="nltk"))
    arguments = corpus.train, corpus.val[0], len(corpus.codec.vocabulary)
    assert log_probabilities(*arguments) == pytest.approx(plain_kneser_ney(*arguments), abs=1e-5)


@given(texts, st.lists(st.sampled_from([1, 3, 4, 7]), max_size=6))
def test_each_distribution_sums_to_one(train, context):
    queries = [flat([context if word == END else [*context, word]]) for word in range(1, 8)]
    assert sum(np.exp(log_probabilities(flat(train), query, 8)[len(context)]) for query in queries) == pytest.approx(1)


def test_counting_a_text_in_parts_changes_no_probability(monkeypatch):
    random = np.random.default_rng(0)
    train, query = (np.append(random.zipf(1.5, size).clip(max=40) + 1, END) for size in (5000, 300))
    whole = log_probabilities(train, query, 42)
    monkeypatch.setattr(ngrams, "_AT_ONCE", 64)
    monkeypatch.setattr(ngrams, "_SPACING", 8)
    assert log_probabilities(train, query, 42) == pytest.approx(whole, abs=1e-6)
