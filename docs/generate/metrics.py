"""The metric reference, from a scrape that has a sample in every family."""

import asyncio
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from docs.generate.markdown import format_list, format_names
from monitor.metrics.family import PREFIX
from tests.metrics.samples import build_full_metrics

# The labels that a section's metrics share. A metric is in the first section that fits.
SECTIONS = (("asset", "channel"), ("asset",), ("receiver",), ())


def generate_lines():
    with TemporaryDirectory() as directory:
        body, _ = asyncio.run(build_full_metrics(Path(directory)).render_scrape())
    items = defaultdict(list)
    for family in text_string_to_metric_families(body.decode()):
        if family.name.startswith(PREFIX):
            if not family.samples:
                raise SystemExit(f"{family.name} needs a sample in build_full_metrics")
            labels = list(family.samples[-1].labels)
            shared = next(section for section in SECTIONS if set(section) <= set(labels))
            own_labels = [label for label in labels if label not in shared]
            items[shared].append((format_term(family, own_labels), family.documentation))
    for shared in SECTIONS:
        yield from ("", f"## By {format_names(shared)}" if shared else "## By replica")
        yield from format_list(sorted(items[shared]))


def format_term(family, labels):
    name = family.name.removeprefix(PREFIX) + "_total" * (family.type == "counter")
    notes = [f"by {', '.join(labels)}"] if labels else []
    notes += [] if family.type in ("counter", "gauge") else [family.type]
    return f"`{name}` ({'; '.join(notes)})" if notes else f"`{name}`"
