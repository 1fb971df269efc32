"""Generates the lists in docs/reference from the code. The text above MARKER is kept."""

from pathlib import Path

from docs.generate import api, cli, config, metrics

DIRECTORY = Path(__file__).parents[1] / "reference"
MARKER = "<!-- The rest is written by `make generate`. -->\n"
GENERATORS = {"api.md": api, "cli.md": cli, "config.md": config, "metrics.md": metrics}


def render_page(name):
    introduction = (DIRECTORY / name).read_text(encoding="utf-8").partition(MARKER)[0]
    return introduction + MARKER + "\n".join(GENERATORS[name].generate_lines()) + "\n"
