"""Finding the sequences that repeat earlier ones, word for word or nearly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lm.text.vocabulary import END, Ids, sequence_bounds, tally

Marks = NDArray[np.bool_]

FEW_COPIES = 0.03  # of a text; any text repeats itself a little, and new text will too
_STRETCH = 16  # sequences; so many in a row do not recur by chance
_FEWEST_DISTINCT = 20  # sequences; fewer are a drill, whose repeats are meant
_SEED = 4  # words that must match exactly
_GAP = 12  # words from one seed to the next of the same match
_MARGIN = 16  # nats, beyond what the number of pairs of places explains
_PASSAGE = 3  # telling phrases; a match worth so many is a copy wherever its sequences begin and end
_MOST = 0.6  # of a sequence's words
_FEW = 6  # occurrences; a short line with more is a stock phrase
_MIX = np.uint64(0x9E3779B97F4A7C15)


class _Words(NamedTuple):
    words: Ids
    weights: NDArray[np.float32]  # by word; a phrase is telling where they add up to 1
    stops: Ids  # of each sequence, in `words`
    sizes: Ids
    typed: Ids  # the sizes with the words that were left out


def first_copies(ids: Ids) -> Ids:
    """For each sequence, the index of the first one with the same tokens."""
    starts, lengths = sequence_bounds(ids)
    content, ends = ids.data, starts + lengths
    keys = np.fromiter((hash(content[a:b].tobytes()) for a, b in zip(starts.data, ends.data, strict=True)), np.int64)
    _, first, key = np.unique(keys, return_index=True, return_inverse=True)
    return first[key]


def surplus(copies: Ids) -> Marks:
    """The sequences that are there only because a whole text is there again. `copies` is from `first_copies`."""
    marked = np.zeros(len(copies), bool)
    if np.count_nonzero(copies == np.arange(len(copies))) < _FEWEST_DISTINCT:
        return marked
    # Long repeats go first. What is left is judged as if it had come alone, so it keeps its own refrains.
    for share in (FEW_COPIES, 0):
        rest = np.flatnonzero(~marked)
        starts, ends = _repeated_stretches(copies[rest])
        long = ends - starts > share * len(rest)
        if (ends - starts)[long].sum() > FEW_COPIES * len(rest):
            marked[rest] = _covered(starts[long], ends[long], len(rest))

    # In another order, a text that is there n times shows by nearly every line's count being a multiple of n.
    rest = np.flatnonzero(~marked)
    counts = np.bincount(copies[rest])
    times = np.bincount(counts[counts > 0]).argmax()
    if times > 1 and np.mean(counts[counts > 0] % times == 0) > 0.9:
        order = rest[np.argsort(copies[rest], kind="stable")]
        rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[copies[order]]
        in_a_row = np.mean(np.diff(copies[rest]) == 0) > 0.4
        marked[order] = rank % times > 0 if in_a_row else rank * times >= counts[copies[order]]
    return marked


def near_copies(ids: Ids, plain: Ids) -> Ids:
    """For each sequence, the index of the first of its near copies. Stock phrases are copies of nothing.

    `plain` numbers each token by its letters alone, and is 0 where it has none. So case, punctuation and numbers
    make no difference; nor do words that occur once, such as ids.
    """
    counts = np.bincount(plain, tally(ids, len(plain)))
    kept, starts = ((plain > END) & (counts[plain] > 1))[ids], sequence_bounds(ids)[0]
    sizes, typed = (np.add.reduceat(marks, starts, dtype=np.int32) for marks in (kept, (plain > 0)[ids]))
    # A word's surprise by its frequency alone, as a share of what a phrase needs so as not to recur by chance.
    weights = np.log(len(ids) / np.maximum(counts, 1)) / (2 * np.log(len(ids)) + _MARGIN)
    text = _Words(plain[ids[kept]], weights.astype(np.float32), np.cumsum(sizes), sizes, typed)
    return roots(np.minimum(_sources_by_matches(text), _sources_by_words(text)))


def roots(source: Ids) -> Ids:
    """Where each chain of references to earlier entries ends."""
    while not np.array_equal(further := source[source], source):
        source = further
    return source


def seldom(ids: Ids, groups: Ids, min_count: int) -> Marks:
    """The tokens that occur fewer than `min_count` times, when a group of copies counts as one of them."""
    lengths = sequence_bounds(ids)[1]
    size = int(ids.max()) + 1
    alone = np.repeat(np.bincount(groups)[groups] == 1, lengths)
    pairs = np.sort(np.repeat(groups, lengths)[~alone].astype(np.int64) * size + ids[~alone])
    first = np.zeros(len(groups), bool)
    first[np.unique(groups, return_index=True)[1]] = True
    counts = np.maximum(
        np.bincount(ids[np.repeat(first, lengths)], minlength=size),
        np.bincount(np.concatenate([ids[alone], pairs[np.diff(pairs, prepend=-1) > 0] % size]), minlength=size),
    )
    counts[END] = min_count
    return (counts < min_count)[ids]


def _sources_by_matches(text: _Words) -> Ids:
    """The sequence that each one mostly follows, however the copy was edited or cut into sequences; or itself."""
    words, weights, stops, sizes, typed = text
    begin, end, distance = _matches(words)
    first, last = np.searchsorted(stops, begin, "right"), np.searchsorted(stops, end - 1, "right")
    match, sequence = _ranges(first, last + 1)
    low, high = np.maximum(begin[match], (stops - sizes)[sequence]), np.minimum(end[match], stops[sequence])
    part, at = _ranges(low, high)
    equal = words[at] == words[at - distance[match][part]]
    part, at = part[equal], at[equal]
    size, weight = (np.bincount(part, each, len(match)) for each in (None, weights[words[at]]))
    counted = (weight >= 1) | (np.bincount(match, weight)[match] >= _PASSAGE)
    matched = np.zeros(len(words) + 1, bool)
    matched[at[counted[part]]] = True
    mostly = np.add.reduceat(matched, stops - sizes, dtype=np.int32) * (sizes > 0) >= _MOST * np.maximum(typed, 1)

    order = np.lexsort((-size * counted, sequence))
    longest = order[(np.diff(sequence[order], prepend=-1) > 0) & mostly[sequence[order]]]
    source = np.arange(len(stops))
    source[sequence[longest]] = np.searchsorted(stops, (low + high)[longest] // 2 - distance[match[longest]], "right")
    return source


def _sources_by_words(text: _Words) -> Ids:
    """The first sequence with all the same words, which may be too few for a match; or itself."""
    words, weights, stops, sizes, typed = text
    starts = (stops - sizes)[sizes > 0]
    pairs = _hashes(np.append(np.int32(0), words), 2)
    pairs[starts] = _hashes(words[starts], 1)
    pairs = np.add.reduceat(pairs, starts)
    enough = (2 * sizes > typed)[sizes > 0]
    whole = np.flatnonzero(sizes > 0)[enough]
    same = whole[_first_windows(pairs[enough], 1)]
    telling = (np.add.reduceat(weights[words], starts)[enough] >= 1) | (np.bincount(same)[same] <= _FEW)
    source = np.arange(len(stops))
    source[whole[telling]] = same[telling]
    return source


def _ranges(starts: Ids, ends: Ids) -> tuple[Ids, Ids]:
    """Every number of these ranges, after the index of its range."""
    sizes = ends - starts
    index = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return index, np.arange(len(index), dtype=np.int32) + (ends - np.cumsum(sizes)).astype(np.int32)[index]


def _repeated_stretches(copies: Ids) -> tuple[Ids, Ids]:
    again = np.flatnonzero(_first_windows(copies, _STRETCH) < np.arange(len(copies) - _STRETCH + 1))
    changes = np.cumsum(np.diff(copies, prepend=0) != 0)
    again = again[changes[again + _STRETCH - 1] - changes[again] >= _STRETCH // 3]  # not one line, on and on
    edges = np.flatnonzero(np.diff(_covered(again, again + _STRETCH, len(copies)), prepend=False, append=False))
    return edges[::2], edges[1::2]


def _matches(words: Ids) -> tuple[Ids, Ids, Ids]:
    """The stretches that follow an earlier one, but for a few changed words: begin, end, and how far back it is."""
    first = _first_windows(words, _SEED)
    at = np.flatnonzero(first < np.arange(len(first), dtype=np.int32))
    distance, at = np.divmod(np.sort((at - first[at]) << 32 | at), 1 << 32)
    opens = np.flatnonzero((np.diff(distance, prepend=0) != 0) | (np.diff(at, prepend=0) > _GAP))
    begin, end = at[opens], np.append(at[opens[1:] - 1], at[-1:]) + _SEED
    longer = end - begin > _SEED
    return begin[longer], end[longer], distance[opens][longer]


def _hashes(values: Ids, width: int) -> NDArray[np.uint64]:
    hashes = np.zeros(max(len(values) - width + 1, 0), np.uint64)
    for offset in range(width):
        np.add(hashes, values[offset : offset + len(hashes)], out=hashes, dtype=np.uint64, casting="unsafe")
        hashes *= _MIX
    for part in np.array_split(hashes, 8):  # without a second array as large
        part ^= part >> np.uint64(29)
    hashes *= _MIX
    return hashes


def _first_windows(values: Ids, width: int) -> Ids:
    """For each window of `width` values, where the first equal one starts. Rarely, a hash joins two others."""
    keys = _hashes(values, width)
    bits = np.uint64(len(keys).bit_length())
    keys >>= bits
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.uint32)  # sorting values is several times faster than sorting indices
    keys.sort()
    order = keys.astype(np.uint32) & np.uint32((1 << int(bits)) - 1)
    keys >>= bits
    again = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    del keys
    leading = np.maximum.accumulate(np.where(np.diff(again, prepend=-1) > 1, again - 1, 0))
    first = np.arange(len(order), dtype=np.int32)
    first[order[again]] = order[leading]
    return first


def _covered(starts: Ids, ends: Ids, size: int) -> Marks:
    reach = np.zeros(size + 1, np.int32)
    np.maximum.at(reach, starts, ends.astype(np.int32))
    return np.maximum.accumulate(reach[:size]) > np.arange(size, dtype=np.int32)
