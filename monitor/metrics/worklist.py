"""Series for the sensors on the worklist that need attention."""

from collections.abc import Iterator, Sequence

from monitor.metrics.family import Family, format_labels
from monitor.model.worklist import WorklistEntry, rank_entries

MAX_WORKLIST_SERIES = 200
RANK = Family("worklist_rank", "The position of up to 200 sensors that need attention.")
FAMILIES = {
    "bias": Family("worklist_bias", "Observed minus expected."),
    "bias_uncertainty": Family("worklist_bias_uncertainty", "The uncertainty of worklist_bias."),
}


def render_worklist_series(entries: Sequence[WorklistEntry]) -> Iterator[str]:
    flagged = (entry for entry in entries if entry.status not in ("ok", "unchecked"))
    listed = rank_entries(flagged)[:MAX_WORKLIST_SERIES]
    labels = [
        format_labels(asset=entry.asset, channel=entry.channel, status=entry.status)
        for entry in listed
    ]
    yield RANK.render_samples((text, rank) for rank, text in enumerate(labels, 1))
    for name, family in FAMILIES.items():
        samples = zip(labels, (getattr(entry, name) for entry in listed), strict=True)
        yield family.render_samples((text, value) for text, value in samples if value is not None)
