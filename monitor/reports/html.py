"""Renders templates, and writes a report as one file without scripts or external resources."""

import base64
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from monitor.evaluation.outputs import check_output_path
from monitor.model.errors import InputError
from monitor.model.text import format_count
from monitor.model.times import from_datetime
from monitor.reports import formatting
from monitor.reports.formatting import UTC_FORMAT, TimeFormat

HTML_SIGNATURES = (b"<!doctype html", b"<html")


def build_environment(*packages: str, time_format: TimeFormat = UTC_FORMAT) -> Environment:
    """Load the shared templates and those of `packages`. Every value is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "monitor.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for function in (
        format_count,
        formatting.format_duration,
        formatting.format_fixed,
        formatting.format_identifier,
        formatting.format_number,
        formatting.format_percent,
        formatting.format_resolution,
        from_datetime,
        time_format.format_time,
    ):
        environment.filters[function.__name__] = function
    environment.globals["time_zone"] = time_format.zone
    return environment


def read_stylesheet() -> str:
    return (files("monitor.reports") / "templates" / "style.css").read_text(encoding="utf-8")


def check_report_path(path: Path, inputs: Iterable[Path | None]) -> None:
    """Raise InputError before the run if the report cannot or must not be written there."""
    check_output_path("--report", path, inputs)
    if path.is_file() and not _is_empty_or_html(path):
        raise InputError(f"{path} exists and is not HTML; give the report another name")


def _is_empty_or_html(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        head = file.read(1024).lower()
        return not head or any(signature in head for signature in HTML_SIGNATURES)
    return False


def write_report(path: Path, template: str, time_format: TimeFormat, **context: object) -> None:
    style = read_stylesheet()
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page = build_environment(time_format=time_format).get_template(template)
    text = page.render(context, style=Markup(style), style_hash=style_hash)
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from error
