"""Runs the fault injection trials of a whole recording, and aggregates their results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from monitor.config.globs import matches_channel
from monitor.evaluation.injection import FaultInjectionRunner, Trial
from monitor.evaluation.metrics import compute_ratio
from monitor.evaluation.recordings import Recording, align_recordings
from monitor.evaluation.replay import ProgressCallback, Replay, ReplayResult
from monitor.model.errors import InputError
from monitor.model.text import format_count, format_list
from monitor.sources.faults import FAULT_KINDS

MAX_CHANNELS = 64

Sensor = tuple[str, str]  # Asset and channel.


class TrialSummary(Struct, frozen=True):
    trials: int
    named: int
    delay_rows: float | None  # The median over the identified faults.


def summarize_trials(trials: Sequence[Trial]) -> TrialSummary:
    delays = [trial.delay_rows for trial in trials if trial.delay_rows is not None]
    return TrialSummary(len(trials), len(delays), float(np.median(delays)) if delays else None)


def summarize_by_kind(trials: Sequence[Trial]) -> dict[str, TrialSummary]:
    return {
        kind: summarize_trials([trial for trial in trials if trial.kind == kind])
        for kind in FAULT_KINDS
    }


@dataclass(frozen=True, slots=True)
class InjectionResult:
    replay: ReplayResult  # The healthy run, whose alerts count as false.
    trials: dict[Sensor, list[Trial]]
    armed_rows: int

    @property
    def all_trials(self) -> list[Trial]:
        return [trial for trials in self.trials.values() for trial in trials]

    @property
    def false_per_10k(self) -> float | None:
        return compute_ratio(10_000 * len(self.replay.alerts), self.armed_rows)

    def to_json(self) -> dict[str, object]:
        return asdict(summarize_trials(self.all_trials)) | {
            "armed_rows": self.armed_rows,
            "false_alerts": len(self.replay.alerts),
            "false_per_10k": self.false_per_10k,
            "faults": summarize_by_kind(self.all_trials),
            "channels": [
                {"asset": asset, "channel": channel}
                | asdict(summarize_trials(trials))
                | {"faults": summarize_by_kind(trials)}
                for (asset, channel), trials in self.trials.items()
            ],
        }


def run_injection_trials(
    replay: Replay, globs: Sequence[str], trial_count: int, seed: int, on_progress: ProgressCallback
) -> InjectionResult:
    rng = np.random.default_rng(seed)
    recordings = list(align_recordings(replay.read_batches(), replay.config).values())
    sensors = _match_sensors(recordings, globs)
    if len(sensors) > MAX_CHANNELS:
        replay.log_note(
            f"testing {MAX_CHANNELS} of {len(sensors):,} channels; select others with --channel"
        )
    sensors = [sensors[index] for index in np.sort(rng.permutation(len(sensors))[:MAX_CHANNELS])]
    runners = [FaultInjectionRunner(recording, replay) for recording in recordings]
    trials: dict[Sensor, list[Trial]] = {sensor: [] for sensor in sensors}
    done_count, planned_count = 0, len(sensors) * len(FAULT_KINDS) * trial_count
    for runner in runners:
        asset = runner.recording.asset
        runner.run_healthy_recording()
        if channels := [sensor[1] for sensor in sensors if sensor[0] == asset]:
            for trial in runner.run_trials(runner.draw_onsets(trial_count, rng), channels, rng):
                trials[asset, trial.channel].append(trial)
                done_count += 1
                on_progress(done_count / planned_count, format_count(done_count, "trial"))
    if not done_count:
        raise InputError(
            f"no fault could be injected: a varying channel needs {runners[0].fault_rows:,} rows"
            " after alerts are armed; give a longer recording, or a healthy one as --reference"
        )
    if untried := [sensor[1] for sensor in sensors if not trials[sensor]]:
        replay.log_note(f"skipped as constant, silent or too short: {format_list(untried)}")
    armed_rows = sum(runner.row_count - runner.first_armed_row for runner in runners)
    healthy = replay.build_result([runner.healthy_run for runner in runners], Counter())
    return InjectionResult(healthy, trials, armed_rows)


def _match_sensors(recordings: Sequence[Recording], globs: Sequence[str]) -> list[Sensor]:
    sensors = [(recording.asset, name) for recording in recordings for name in recording.names]
    matches = [
        sensor for sensor in sensors if any(matches_channel(*sensor, glob) for glob in globs)
    ]
    if not matches:
        names = dict.fromkeys(name for _, name in sensors)
        raise InputError(f"--channel matches nothing; choose from {format_list(names)}")
    return matches
