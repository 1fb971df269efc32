"""Migrates the scorer's and the asset silence's state.

Format 1 has models of another design, so its rows become `training`, from which the scorer fits
the present ones.
"""

import numpy as np

from monitor.model.state import State

# The rows of format 1's limit tables. `frozen` has no learned factor in format 2.
DETECTORS = (
    *("residual", "short_residual", "drift", "coupling", "gain"),
    *("range", "step", "noise", "spike", None),
)
EVENT_FIELDS = ("id", "status", "time", "since", "asset", "severity", "resolution")
SPIKE_RANK, FAULT_RANK, FAILURE_RANK = 0, 2, 3
MIN_RAISED_FACTOR = 1.25


def migrate_from_version_1(engine: State) -> State:
    scorer, silence = engine["scorer"], engine["silence"]
    events = {
        tuple(record["subject"]): record["alert"]
        for record in scorer["alerts"]["records"]
        if record["alert"]
    }
    alerts = [
        {"subject": list(subject), "rank": _get_rank(event), "event": event}
        for subject, event in events.items()
    ]
    pipeline = scorer["pipeline"]
    engine["scorer"] = {
        "alerts": {"alerts": alerts},
        "gate": scorer["gate"],
        "time": scorer["time"],
        "first_row": 0,
        "pipeline": None,
        "training": pipeline and _extract_training(pipeline, scorer["reference"], events),
    }
    asset_alert = {"subject": ["asset", None], "rank": FAILURE_RANK, "event": silence["alert"]}
    engine["silence"] = {
        "alerts": [asset_alert] if silence["alert"] else [],
        "is_silent": silence["quiet"],
    }
    return engine


def _get_rank(event: State) -> int:
    """The highest rank keeps validation from superseding the alert of the same fault."""
    if event["kind"] == "spike":
        return SPIKE_RANK
    return FAULT_RANK if event["kind"] == "silent" else FAILURE_RANK


def _extract_training(
    pipeline: State, reference: State | None, events: dict[tuple[str, str | None], State]
) -> State:
    def create_fault(source: str, channel: str, is_shared: bool, age: int) -> State | None:
        event = events.get((source, None if is_shared else channel))
        if event is None:
            return None
        diagnosis = {key: value for key, value in event.items() if key not in EVENT_FIELDS}
        rank = min(_get_rank(event), FAULT_RANK)
        return {
            "source": source,
            "channel": channel,
            "diagnosis": diagnosis,
            "rank": rank,
            "age": age,
        }

    faults = [
        create_fault("sensors", channel, case["kind"] == "process", case["rows"])
        for channel, case in pipeline["sensors"]["cases"].items()
    ]
    for group, is_shared in (("alone", False), ("together", True)):
        faults += [
            create_fault("silence", name, is_shared, 0) for name in pipeline["silence"][group]
        ]
    process, alert = pipeline["process"], events.get(("process", None))
    if process:
        diagnosis = alert and {
            key: value for key, value in alert.items() if key not in EVENT_FIELDS
        }
        factors = process.pop("eased")
        process |= {"limit_factors": factors, "streak": 0, "latest": {}, "diagnosis": diagnosis}
    return {
        "channels": pipeline["channels"],
        "period": pipeline["period"],
        "row_count": pipeline["rows"],
        "history": pipeline["history"],
        "reference": reference,
        "faults": [fault for fault in faults if fault],
        "raised_limits": _convert_raised_limits(pipeline),
        "flagged_hops": pipeline["latest"]["flagged_hops"],
        "process": process,
        "process_settings": pipeline["built_for"]["process"],
    }


def _convert_raised_limits(pipeline: State) -> dict[str, dict[str, float]]:
    """Format 1 stored a raised limit as a score. A limit was about twice the highest peak."""
    learned = pipeline["sensors"]["panel"]["learned"]
    factors: dict[str, dict[str, float]] = {}
    for row, column in zip(*np.nonzero(learned["raised"]), strict=True):
        if detector := DETECTORS[row]:
            usual = 2 * float(learned["peaks"][:, row, column].max()) + 0.1
            factor = max(float(learned["raised"][row, column]) / usual, MIN_RAISED_FACTOR)
            factors.setdefault(pipeline["channels"][column], {})[detector] = factor
    return factors
