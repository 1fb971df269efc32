"""Corrects the splits of names whose asset is not simply the part up to an id.

A word could name the asset or the channel, as in `Pump2_Dock_Flow` and `Pump2_Oil_Flow`. Among tags
with the same ids, it names the asset if those that have it do not correlate with those that do not.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from itertools import compress, filterfalse, groupby

import numpy as np

from monitor.model.arrays import Ints, Singles
from monitor.sources.tags.names import (
    MAX_ASSET_TAGS,
    MIN_ASSET_TAGS,
    MIN_PARENT_SHARE,
    Split,
    keep_distinct,
)
from monitor.sources.tags.tokens import PIECE, QUANTITY, is_id_piece, list_words

MAX_COMPARED_TAGS, MAX_COMPARED_WORDS = 3000, 500
MIN_PAIR_COUNT = 20
MIN_CONTRAST = 0.05  # The least mean correlation within groups, minus that between groups.
# The share of that contrast that remains between the tags with a word and those without it.
MAX_ASSET_RATIO, MIN_CHANNEL_RATIO = 0.2, 0.3

Pieces = list[re.Match[str]]


def correct_splits(
    indexes: Mapping[str, int], splits: Mapping[str, Split], changes: Singles
) -> dict[str, Split]:
    """Return `splits`, with the names that contradict the evidence split again word by word.

    `indexes` has each tag's row in `changes`.
    """
    names = {tag: list(PIECE.finditer(tag)) for tag in indexes}
    ids = _find_asset_ids(names)
    names = {tag: pieces for tag, pieces in names.items() if ids[tag]}
    is_asset_word = _classify_words(names, ids, changes[[indexes[tag] for tag in names]])
    current = {tag: _get_asset_flags(names[tag], splits[tag]) for tag in names if tag in splits}
    votes = Counter[str]()
    for tag, flags in current.items():
        for piece, is_asset in zip(names[tag], flags, strict=True):
            votes[piece[0]] += 1 if is_asset else -1
    sizes = Counter(split.asset for split in splits.values())
    candidates, contradicted, spellings = {}, Counter[str](), dict[tuple[str, ...], str]()
    for tag, pieces in names.items():
        defaults = [
            votes[piece[0]] > 0 or index + 1 in ids[tag] for index, piece in enumerate(pieces)
        ]
        flags = [
            index in ids[tag]
            if is_id_piece(piece)
            else is_asset_word.get(piece[0], defaults[index])
            for index, piece in enumerate(pieces)
        ]
        if all(flags):
            continue
        split, key = (
            _join_pieces(pieces, flags),
            tuple(piece[0] for piece in compress(pieces, flags)),
        )
        split = candidates[tag] = split._replace(asset=spellings.setdefault(key, split.asset))
        contradicted[split.asset] += tag not in splits or any(
            piece[0] in is_asset_word or _is_misplaced_id(piece, is_asset, sizes[splits[tag].asset])
            for piece, is_asset, was_asset in zip(pieces, flags, current[tag], strict=True)
            if is_asset != was_asset
        )
    # All of an asset's tags are split again or none, so that they agree on its name.
    counts = Counter(split.asset for split in candidates.values())
    assets = {
        asset for asset, count in counts.items() if count >= MIN_ASSET_TAGS and contradicted[asset]
    }
    return keep_distinct(
        {**splits, **{tag: split for tag, split in candidates.items() if split.asset in assets}}
    )


def _is_misplaced_id(piece: re.Match[str], is_asset: bool, asset_size: int) -> bool:
    """A plausible asset is not divided by a letter or a sensor's number, as in `Temp1`."""
    is_uncertain = not piece[0].isdigit() or any(
        map(QUANTITY.fullmatch, list_words(piece.string[: piece.start()])[-1:])
    )
    return is_id_piece(piece) and not (is_asset and is_uncertain and asset_size <= MAX_ASSET_TAGS)


def _find_asset_ids(names: Mapping[str, Pieces]) -> dict[str, list[int]]:
    """Return the indexes of each name's ids, without those of a part, such as `Zone1`.

    Many tags lack a part's id and have all the others. Ids are judged by the word before them.
    """
    ids = {
        tag: [i for i, piece in enumerate(pieces) if is_id_piece(piece)]
        for tag, pieces in names.items()
    }
    texts = {tag: tuple(names[tag][index][0] for index in ids[tag]) for tag in names}
    tag_counts = Counter(texts.values())
    stems = {(tag, i): names[tag][i - 1][0] if i else "" for tag in names for i in ids[tag]}
    child_counts, values = Counter[tuple[str, tuple[str, ...]]](), defaultdict(set)
    for tag, all_texts in texts.items():
        for position, index in enumerate(ids[tag]):
            child_counts[stems[tag, index], all_texts[:position] + all_texts[position + 1 :]] += 1
            values[stems[tag, index]].add(all_texts[position])
    asset_votes = Counter[str]()
    for (stem, parent), count in child_counts.items():
        is_part = parent and count < MIN_PARENT_SHARE * (count + tag_counts[parent])
        is_abbreviation = len(values[stem]) == 1 and min(values[stem]).isalpha()  # As in kW.
        asset_votes[stem] += -count if is_part or is_abbreviation else count
    return {
        tag: [index for index in ids[tag] if asset_votes[stems[tag, index]] > 0] for tag in names
    }


def _classify_words(
    names: Mapping[str, Pieces], ids: Mapping[str, list[int]], changes: Singles
) -> dict[str, bool]:
    """Return whether each word names the asset, for the words that have evidence."""
    words = {
        tag: [piece[0] for piece in pieces if not is_id_piece(piece)]
        for tag, pieces in names.items()
    }
    counts = Counter(word for texts in words.values() for word in set(texts))
    vocabulary = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_COMPARED_WORDS]
    alternatives, is_asset_word = _find_alternatives(names), dict[str, bool]()
    parents = _number_keys(tuple(names[tag][i][0] for i in ids[tag][:-1]) for tag in names)
    for _ in range(2):  # The second pass has smaller groups, which dilute the contrast less.
        groups = _number_keys(
            tuple(
                piece[0]
                for i, piece in enumerate(pieces)
                if i in ids[tag] or is_asset_word.get(piece[0])
            )
            for tag, pieces in names.items()
        )
        rows, texts = groups.argsort(kind="stable")[:MAX_COMPARED_TAGS], list(words.values())
        has_word = np.array(
            [[word in texts[row] for word in vocabulary] for row in rows], np.float32
        )
        ratios = _compute_ratios(
            changes[rows], groups[rows], parents[rows], has_word.reshape(len(rows), len(vocabulary))
        )
        separating = set(compress(vocabulary, ratios < MAX_ASSET_RATIO))
        is_asset_word |= dict.fromkeys(compress(vocabulary, ratios > MIN_CHANNEL_RATIO), False)
        for word in separating:
            # One independent part, such as `Oil` beside `Motor` and `Shaft`, is not a machine.
            if 2 * len(alternatives[word] & separating) > len(alternatives[word]):
                is_asset_word[word] = True
        # A quantity that no other word replaces is part of an asset's name, as in `PowerMeter3`.
        is_asset_word |= {
            word: False for word in vocabulary if alternatives[word] and QUANTITY.fullmatch(word)
        }
    return is_asset_word


def _find_alternatives(names: Mapping[str, Pieces]) -> defaultdict[str, set[str]]:
    """Return, by word, the others that replace it in a name that is otherwise the same."""
    slots, alternatives = defaultdict(set), defaultdict[str, set[str]](set)
    for tag, pieces in names.items():
        for piece in filterfalse(is_id_piece, pieces):
            slots[tag[: piece.start()], tag[piece.end() :]].add(piece[0])
    for words in slots.values():
        for word in words if len(words) <= MAX_COMPARED_WORDS else ():
            alternatives[word] |= words - {word}
    return alternatives


def _compute_ratios(changes: Singles, groups: Ints, parents: Ints, has_word: Singles) -> Singles:
    """Return, by word, the contrast of the pairs where one tag has it over those where both do.

    A contrast is the mean absolute correlation within groups less that between the groups of one
    parent, so a cause that a whole building shares cancels. NaN means too little evidence.
    """
    correlations = np.abs(changes @ changes.T)
    np.fill_diagonal(correlations, 0)
    is_same_group, means = groups[:, None] == groups, []
    for is_selected in (is_same_group, ~is_same_group & (parents[:, None] == parents)):
        weights = (is_selected & (correlations > 0)).astype(np.float32)  # A constant tag has 0.
        sums, counts = (weights * correlations) @ has_word, weights @ has_word
        sums, counts = (
            np.array([(table * has_word).sum(0), (table * (1 - has_word)).sum(0)])
            for table in (sums, counts)
        )
        means.append(sums / np.where(counts < MIN_PAIR_COUNT, np.nan, counts))
    both_contrast, single_contrast = means[0] - means[1]
    return np.asarray(
        single_contrast / np.where(both_contrast < MIN_CONTRAST, np.nan, both_contrast), np.float32
    )


def _number_keys(keys: Iterable[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _get_asset_flags(pieces: Pieces, split: Split) -> list[bool]:
    tag = pieces[0].string
    start = tag.rfind(split.channel) if tag.startswith(split.asset) else tag.find(split.channel)
    if start < 0:  # The asset is a number from the middle of the name.
        return [piece[0].isdigit() for piece in pieces]
    return [not start <= piece.start() < start + len(split.channel) for piece in pieces]


def _join_pieces(pieces: Pieces, flags: list[bool]) -> Split:
    parts: dict[bool, list[str]] = {True: [], False: []}
    for is_asset, run in groupby(zip(flags, pieces, strict=True), lambda pair: pair[0]):
        matches = [piece for _, piece in run]
        parts[is_asset].append(pieces[0].string[matches[0].start() : matches[-1].end()])
    return Split("_".join(parts[True]), "_".join(parts[False]), True)
