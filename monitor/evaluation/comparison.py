"""Ranks channels by how much they changed between two whole recordings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import Struct, ValidationError, convert
from msgspec.structs import asdict, replace

from monitor.config.root import Config
from monitor.config.scoring import EScoreSettings
from monitor.evaluation import changes
from monitor.evaluation.recordings import Recording, align_recordings
from monitor.evaluation.replay import InputSummary, NoteLogger
from monitor.model.arrays import Floats, Ints
from monitor.model.errors import InputError
from monitor.model.events import Neighbour
from monitor.model.readings import DEFAULT_ASSET
from monitor.model.text import format_list
from monitor.sources.files import FileReader
from monitor.windows.correlation import compute_correlation_matrix
from monitor.windows.e_score import compute_e_scores
from monitor.windows.shape import MIN_WINDOW_ROWS

MIN_VALUE_COUNT = 30  # Or half the rows of a shorter file.
MAX_CHARTED_K = 10
MIN_FINDING_SCORE = 0.3


class ChannelChange(Struct, frozen=True, kw_only=True):
    asset: str
    channel: str
    score: float  # From 0 to 1: the largest of its changes, or 1 if it is crossed.
    finding: str | None  # The name of that change, unless it is small.
    crossed_with: str | None
    e_score: float
    mean: tuple[float, float]  # In the reference and in the test.
    deviation: tuple[float, float]
    neighbours: Sequence[Neighbour]


@dataclass(frozen=True, slots=True)
class Comparison:
    """One asset in both files. Tables are [row, channel]."""

    asset: str
    channels: Sequence[ChannelChange]
    reference: Floats
    test: Floats
    k: int
    e_scores: Mapping[int, Floats]  # By k.

    def rank_channels(self) -> list[int]:
        return sorted(range(len(self.channels)), key=lambda index: -self.channels[index].score)


@dataclass(frozen=True, slots=True)
class ComparisonResult:
    reference: InputSummary
    test: InputSummary
    assets: Sequence[Comparison]
    omissions: Sequence[str]  # The assets and channels that could not be compared.
    units: Mapping[tuple[str, str], str]  # By asset and channel.

    def rank_channels(self) -> list[ChannelChange]:
        channels = [channel for asset in self.assets for channel in asset.channels]
        return sorted(channels, key=lambda channel: -channel.score)


def compare_files(
    paths: tuple[Path, Path], config: Config, overrides: Mapping[str, float], log_note: NoteLogger
) -> ComparisonResult:
    """`paths` are the reference and the test. `overrides` replace keys under `e_score`."""
    summaries, recordings, omissions, comparisons = [], [], list[str](), []
    for path in paths:
        reader = FileReader(path, config.files, bounds=config.bounds)
        recordings.append(align_recordings(reader, config))
        summaries.append(InputSummary.from_reader(reader))
        for note in reader.format_notes():
            log_note(note)
    for reference, test in _pair_assets(recordings[0], recordings[1], omissions):
        settings = _override_settings(config.get_asset_settings(test.asset).e_score, overrides)
        if len(names := _select_channels(reference, test, omissions)) >= 2:
            comparisons.append(compare_asset(reference, test, names, settings))
    for note in omissions:
        log_note(note)
    if not comparisons:
        raise InputError(
            "the files must share at least two channels, by name, with at least 3 values in each"
        )
    return ComparisonResult(
        summaries[0], summaries[1], comparisons, omissions, config.channels.get_units()
    )


def compare_asset(
    reference: Recording, test: Recording, names: Sequence[str], settings: EScoreSettings
) -> Comparison:
    tables = [_select_columns(recording, names) for recording in (reference, test)]
    before, after = map(_build_profile, tables)
    k = min(settings.k, len(names) - 1)
    k_values = sorted({k, *range(1, min(MAX_CHARTED_K + 1, len(names)))})
    orders = [_rank_neighbours(profile.correlations, k_values[-1]) for profile in (before, after)]
    # The order is that of the views in `windows.e_score`.
    views = np.array(
        [
            np.abs(np.take_along_axis(profile.correlations, order, axis=1))
            for order in reversed(orders)
            for profile in (after, before)
        ]
    )
    scores_by_k = {value: _compute_e_scores(views, value, settings) for value in k_values}
    measures = {
        "correlation": scores_by_k[k] * (k + 1) / k,
        "inverted": changes.measure_inversion(before, after, orders[0][:, :k]),
        "level": changes.measure_level_change(before, after, orders[0][:, :k]),
        "scale": changes.measure_scale_change(before, after, orders[0][:, :k]),
    }
    partners = changes.find_crossed_pairs(before, after)
    channels = []
    for index, name in enumerate(names):
        scores = {finding: float(values[index]) for finding, values in measures.items()}
        finding = "crossed" if index in partners else max(scores, key=scores.__getitem__)
        score = min(scores[finding], 0.999) if finding in scores else 1.0
        neighbours = [
            Neighbour(
                names[other],
                *(float(profile.correlations[index, other]) for profile in (before, after)),
            )
            for other in dict.fromkeys([*orders[0][index, :k], *orders[1][index, :k]])
        ]
        channels.append(
            ChannelChange(
                asset=test.asset,
                channel=name,
                score=score,
                finding=finding if score >= MIN_FINDING_SCORE else None,
                crossed_with=names[partners[index]] if index in partners else None,
                e_score=float(scores_by_k[k][index]),
                mean=(float(before.means[index]), float(after.means[index])),
                deviation=(float(before.deviations[index]), float(after.deviations[index])),
                neighbours=neighbours,
            )
        )
    return Comparison(test.asset, channels, tables[0], tables[1], k, scores_by_k)


def _pair_assets(
    references: Mapping[str, Recording], tests: Mapping[str, Recording], omissions: list[str]
) -> Iterator[tuple[Recording, Recording]]:
    """Pair by name. A single reference also serves a single test, or every test if unnamed."""
    if len(references) == 1 and (len(tests) == 1 or DEFAULT_ASSET in references):
        references = dict.fromkeys(tests, *references.values())
    if references.keys().isdisjoint(tests):
        raise InputError(
            f"the files share no asset: the reference has {format_list(references) or 'none'},"
            f" and the test has {format_list(tests) or 'none'}"
        )
    omissions += _describe_unpaired("assets ", references, tests)
    return ((references[asset], test) for asset, test in tests.items() if asset in references)


def _select_channels(reference: Recording, test: Recording, omissions: list[str]) -> list[str]:
    prefix = "" if test.asset == DEFAULT_ASSET else f"{test.asset}: "
    omissions += _describe_unpaired(f"{prefix}channels ", reference.names, test.names)
    shared = set(reference.names) & set(test.names)
    sparse = shared & (_find_sparse_channels(reference) | _find_sparse_channels(test))
    if sparse:
        omissions.append(f"{prefix}too few values, so excluded: {format_list(sorted(sparse))}")
    names = [name for name in test.names if name in shared and name not in sparse]
    if len(names) == 1:
        omissions.append(f"{prefix}no other channel to compare with, so excluded: {names[0]}")
    return names


def _describe_unpaired(subject: str, reference: Iterable[str], test: Iterable[str]) -> list[str]:
    differences = {"test": set(reference) - set(test), "reference": set(test) - set(reference)}
    return [
        f"{subject}missing from the {file}, so excluded: {format_list(sorted(names))}"
        for file, names in differences.items()
        if names
    ]


def _override_settings(settings: EScoreSettings, overrides: Mapping[str, float]) -> EScoreSettings:
    """Validate them together, since the largest perplexity depends on k."""
    try:
        return convert(asdict(settings) | dict(overrides), EScoreSettings)
    except ValidationError:
        raise InputError(
            "--k must be from 1 to 64, and --perplexity above 1 and below k + 1"
        ) from None


def _get_min_value_count(table: Floats) -> int:
    return max(min(MIN_VALUE_COUNT, len(table) // 2), MIN_WINDOW_ROWS)


def _find_sparse_channels(recording: Recording) -> set[str]:
    counts = np.isfinite(recording.values).sum(axis=0)
    is_sparse = counts < _get_min_value_count(recording.values)
    return {recording.names[column] for column in np.flatnonzero(is_sparse)}


def _select_columns(recording: Recording, names: Sequence[str]) -> Floats:
    if tuple(names) == recording.names:
        return recording.values
    columns = {name: column for column, name in enumerate(recording.names)}
    return recording.values.take([columns[name] for name in names], axis=1)


def _build_profile(table: Floats) -> changes.Profile:
    moments = []
    with np.errstate(all="ignore"):
        for column in table.T:  # A column at a time, so that the table is not copied.
            values = column[np.isfinite(column)]
            offsets = values - values[0]  # A constant's deviation is then exactly zero.
            squares = np.square(offsets - offsets.mean())
            error = np.nan_to_num(squares.std() / squares.mean() / np.sqrt(len(squares)))
            moments.append((values[0] + offsets.mean(), np.sqrt(squares.mean()), error))
    means, deviations, errors = np.array(moments).T
    return changes.Profile(
        means, deviations, compute_correlation_matrix(table, _get_min_value_count(table))[0], errors
    )


def _rank_neighbours(correlations: Floats, count: int) -> Ints:
    return np.argsort(np.eye(len(correlations)) - np.abs(correlations), kind="stable")[:, :count]


def _compute_e_scores(views: Floats, k: int, settings: EScoreSettings) -> Floats:
    is_reachable = settings.perplexity is not None and settings.perplexity < k + 1
    settings = replace(settings, k=k, perplexity=settings.perplexity if is_reachable else None)
    return compute_e_scores(np.ascontiguousarray(views[None, :, :, :k]), settings).ravel()
