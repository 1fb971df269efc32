"""The reports in Chromium. A report must state every exclusion and unmonitored period."""

import pickle
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from monitor.cli import app
from monitor.evaluation.replay import InputSummary, ReplayResult
from monitor.model.alerts import AlertLog
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.model.snapshot import Output, Trace
from monitor.model.times import SECOND
from monitor.reports import replay
from monitor.reports.html import check_report_path
from monitor.reports.replay import ReplayReport
from tests.process_data import NAMES, generate_healthy_rows, write_csv
from tests.recordings import ONSET, generate_pump_table, save_table
from tests.servers.browser import has_horizontal_overflow
from tests.web.samples import (
    MARKUP_NAME,
    START,
    build_alert,
    build_evidence,
    build_snapshot,
    resolve_alert,
)

CHANNELS = (MARKUP_NAME, "pressure", "Line_4.Compressor_2.Discharge_Temperature_Stage_1")
A4_CONTENT_PIXELS = 703


def add_batch(report, index=0, events=(), is_armed=True):
    """Add 500 rows, with a trace and `events` as their output."""
    random = np.random.default_rng(index)
    times = START + (500 * index + np.arange(500)) * SECOND
    scores = random.random((50, 3))
    trace = Trace(
        asset="pump-2",
        channels=CHANNELS,
        times=times[::10],
        e_score=scores / 2,
        grubbs_outliers=np.zeros((50, 3), dtype=np.int64),
        ratios={"residual": scores * (1 if is_armed else np.nan), "unused": scores * np.nan},
    )
    evidence = {event.id: build_evidence(channel=event.channel) for event in events}
    values = 123_456.789 + random.normal(size=(500, 3))
    report.add_batch(
        [Readings.from_table("pump-2", CHANNELS, times, values)],
        Output([*events], evidence, [trace]),
    )


def write_report(report, events=()):
    snapshots = {"pump-2": build_snapshot(channels=CHANNELS)}
    alerts = list(AlertLog(events).records.values())
    report.write_report(
        ReplayResult(source=InputSummary("plant.csv"), snapshots=snapshots, alerts=alerts)
    )


def open_report(page, path):
    """Also check the invariants of every report."""
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(path.as_uri())
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 246, 249)")
    assert page.locator("img, script").count() == 0
    assert not has_horizontal_overflow(page)
    assert urls == [path.as_uri()]


def check_printed_tables(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_CONTENT_PIXELS, "height": 1000})
    assert page.locator("table.figures").count()
    assert page.evaluate("[...document.querySelectorAll('table')].every(t => t.checkVisibility())")
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)"
    )


@pytest.fixture
def report(tmp_path):
    return ReplayReport(tmp_path / "report.html")


@pytest.fixture
def run_report(page, tmp_path):
    def run_and_open(*arguments):
        arguments = [*map(str, arguments), "--report", str(tmp_path / "report.html")]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        open_report(page, tmp_path / "report.html")
        return page.locator("#caveats")

    return run_and_open


@pytest.fixture
def alerts_page(page, report):
    alerts = [
        build_alert(channel=MARKUP_NAME, time=START + 60 * SECOND * index) for index in range(1, 6)
    ]
    events = [*alerts, *map(resolve_alert, alerts)]
    add_batch(report, events=events)
    write_report(report, events)
    open_report(page, report.path)
    return page


def test_the_timeline_links_to_the_evidence(alerts_page):
    last_alert = alerts_page.locator("details:has(p)").last
    plot = last_alert.get_by_role("img", name=f"{MARKUP_NAME}, observed and expected")
    expect(plot).to_be_hidden()
    alerts_page.locator(".lane rect").last.click()
    expect(plot).to_be_visible()
    expect(last_alert).to_contain_text("recovered")
    expect(alerts_page.get_by_role("img", name="residual")).to_be_visible()
    expect(alerts_page.get_by_role("img", name="unused")).to_have_count(0)


def test_every_alert_and_column_is_printed_on_a4(alerts_page):
    check_printed_tables(alerts_page)
    summaries = alerts_page.locator("details > p")
    assert summaries.evaluate_all("items => items.map(p => p.checkVisibility())") == [True] * 5


def test_the_warm_up_and_gaps_are_not_counted_as_monitored(page, report):
    for index, is_armed in ((0, False), (1, True), (3, True)):
        add_batch(report, index, is_armed=is_armed)
    write_report(report)
    open_report(page, report.path)
    expect(page.locator("#monitored b")).to_have_text("50%")
    expect(page.locator("#caveats")).to_contain_text("50% of the time was not monitored")


def test_memory_is_bounded_and_plots_are_shared_among_sensors(report, monkeypatch):
    monkeypatch.setattr(replay, "MAX_ALERTS", 30)
    monkeypatch.setattr(replay, "MAX_FIGURES", 5)
    sizes, alerts = [], []
    for index in range(400):
        channel, score = (f"weak-{index}", 0.3) if index < 2 else ("flow", 1.0 + index)
        alerts.append(build_alert(channel=channel, time=START + 500 * index * SECOND, score=score))
        add_batch(report, index, alerts[-1:])
        sizes.append(len(pickle.dumps(report)))
    assert max(sizes[40:]) < 1.1 * max(sizes[:40])
    write_report(report, alerts)
    text = " ".join(report.path.read_text().split())
    assert "the first 30 of 400; plots for 5" in text
    is_plotted = ["observed and expected" in card for card in text.split('<p id="alert-')[1:]]
    assert is_plotted == [True] * 2 + [False] * 25 + [True] * 3


def test_report_overwrites_only_html_files_that_are_not_inputs(tmp_path):
    source, other, previous = (tmp_path / name for name in ("a.csv", "b.html", "report.html"))
    for path, text in ((source, "timestamp"), (other, "timestamp"), (previous, "<!DOCTYPE html>")):
        path.write_text(text)
    (tmp_path / "link.html").symlink_to(source)
    check_report_path(previous, [source])
    for path, cause in (
        (source, "would overwrite"),
        (tmp_path / "link.html", "would overwrite"),
        (other, "is not HTML"),
        (tmp_path, "is a directory"),
        (tmp_path / "absent" / "report.html", "directory is missing"),
    ):
        with pytest.raises(InputError, match=cause):
            check_report_path(path, [None, source])


def test_replay_report_lists_excluded_input(run_report, tmp_path):
    path = write_csv(
        tmp_path / "a.csv",
        np.c_[generate_healthy_rows(300), np.full(300, np.nan)],
        (*NAMES, "spare"),
    )
    with path.open("a") as file:
        file.write("#REF!,1,2,3,4,5,6,\n" * 100)
    caveats = run_report("replay", path)
    expect(caveats).to_contain_text("spare")
    expect(caveats).to_contain_text("skipped 100 rows with no readable time")
    expect(caveats).to_contain_text("ended during the warm-up")


def test_replay_report_gives_times_of_a_flat_run_and_a_gap(page, run_report, tmp_path):
    values = generate_healthy_rows(3000)
    values[600:900, 1] = 50
    path = write_csv(tmp_path / "a.csv", values)
    lines = path.read_text().splitlines()
    path.write_text("\n".join(lines[:2401] + lines[2461:]))
    caveats = run_report("replay", path)
    expect(caveats).to_contain_text(
        "pressure: flat for 5 min, 2026-01-01 00:10:00 to 2026-01-01 00:14:59"
    )
    expect(caveats).to_contain_text(
        "all channels: gap for 61 s, 2026-01-01 00:39:59 to 2026-01-01 00:41:00"
    )
    check_printed_tables(page)


def test_replay_report_names_its_inputs_and_uses_elapsed_time(page, run_report, tmp_path):
    (tmp_path / "plant.yaml").write_text("{}")
    test, reference = (
        save_table(generate_pump_table(*rows).drop("timestamp", "asset"), tmp_path / name)
        for name, rows in (("a.csv", [ONSET - 50]), ("healthy.csv", [0, ONSET - 50]))
    )
    run_report(
        "replay", test, "--period", "1h", "--reference", reference, "-c", tmp_path / "plant.yaml"
    )
    expect(page.locator("#inputs dd")).to_contain_text(
        ["a.csv", "healthy.csv", "elapsed", "plant.yaml"]
    )
    expect(page.locator("details summary").first).to_contain_text(re.compile(r"day \d+ .* elapsed"))
    page.locator("#caveats").evaluate("notes => notes.remove()")
    assert not re.search(r"2000-|\d Jan|UTC", page.locator("main").text_content())


def test_an_evaluation_shows_its_metrics_and_the_labels(page, run_report, tmp_path):
    table = generate_pump_table()
    path = save_table(
        table.with_columns(anomaly=(np.arange(len(table)) >= ONSET) * 1), tmp_path / "a.csv"
    )
    run_report("evaluate", path)
    expect(page.get_by_role("row", name="alerts").first).to_contain_text("1/1")
    expect(page.get_by_role("img", name="alerts").locator("path.bars")).to_have_count(2)
    expect(page.get_by_text("labelled faults")).to_be_visible()
    expect(page.get_by_role("term").filter(has_text="PR-AUC")).to_be_visible()
    check_printed_tables(page)


def test_a_comparison_ranks_a_crossed_pair_and_states_its_omissions(page, run_report, tmp_path):
    names, levels = (MARKUP_NAME, *NAMES[1:]), np.arange(6) * 20
    after = (generate_healthy_rows(400, seed=1) + levels)[:, [3, 1, 2, 0, 4]]
    after[::4, 1] = np.nan
    names = tuple(name.replace('"', "") for name in names)
    reference = write_csv(
        tmp_path / "a.csv",
        generate_healthy_rows(800) + levels,
        names,
        asset=["p"] * 400 + ["q"] * 400,
    )
    caveats = run_report(
        "compare", reference, write_csv(tmp_path / "b.csv", after, names[:5], asset=["p"] * 400)
    )
    expect(caveats).to_contain_text("assets missing from the test, so excluded: q")
    expect(caveats).to_contain_text("channels missing from the test, so excluded: heat")
    rows = page.get_by_role("group", name="by change").locator("tbody tr")
    expect(rows).to_contain_text(["crossed with speed", f"crossed with {names[0]}"])
    expect(page.get_by_role("img", name="number of neighbours").locator(".line")).to_have_count(5)
    quality = page.get_by_role("group", name="Data quality of Test").get_by_role(
        "row", name="pressure"
    )
    expect(quality).to_contain_text(re.compile(r"300\s*25%"))
    check_printed_tables(page)
