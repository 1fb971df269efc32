"""Every query of the dashboards and the rules, on a real Prometheus that scrapes the demo."""

import asyncio
import json
import math
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from urllib.parse import quote
from urllib.request import urlopen

import pytest
import yaml

from monitor.config.root import build_config
from monitor.metrics import Metrics
from tests.servers import find_free_ports, wait_until
from tests.servers.prometheus import Prometheus, run_promtool
from tests.servers.webhook import Collector
from tests.web.samples import FakeMonitor, build_snapshot

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARDS = [json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*"))]
RULES = sorted(DEPLOY.glob("prometheus/*.rules.yml"))
TAGS = "tag,asset,area\nx,pump-1,`Bob's`\ny,fan-1,south\n"


@pytest.fixture(scope="module")
def prometheus_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dashboards")
    address = f"127.0.0.1:{find_free_ports(1)[0]}"
    with Collector() as webhook, Prometheus(directory, [address], rule_files=RULES) as prometheus:
        config = directory / "demo.yaml"
        (directory / "tags.csv").write_text(TAGS)
        receivers = [{"type": "webhook", "url": webhook.url}]
        config.write_text(yaml.safe_dump({"receivers": receivers, "channels": {"map": "tags.csv"}}))
        command = [sys.executable, "-m", "monitor", "demo", "--listen", address, "--config", config]
        with subprocess.Popen(command) as demo:
            try:
                yield prometheus
            finally:
                demo.terminate()


@pytest.fixture(scope="module")
def faulty_labels(prometheus_server):
    """The labels of the demo's first fault, once the shipped rule has fired for it."""
    firing = prometheus_server.wait_for_series(
        'ALERTS{alertname="SensorAlert", channel!=""}', seconds=300
    )
    return firing[0][0] | {"label": "area", "value": "`Bob's`"}


def substitute_variables(query, variables):
    """Substitute variables as Grafana's `raw` and `percentencode` formats do."""
    encoded = {f"{name}_encoded": quote(value, safe="") for name, value in variables.items()}
    template = query.replace(":raw}", "}").replace(":percentencode}", "_encoded}")
    return Template(template).substitute(variables | encoded)


def resolve_variables(prometheus, labels):
    """Return the value of each query variable, once `labels` are selected in the visible ones."""
    variables = {}
    for variable in (
        v for b in DASHBOARDS for v in b["templating"]["list"] if v["type"] == "query"
    ):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        match = {"match[]": substitute_variables(series, variables)}
        options = prometheus.get(f"/api/v1/label/{label}/values", **match)["data"]
        if variable.get("hide"):  # Grafana takes the first option, if there is one.
            variables[variable["name"]] = options[0] if options else ""
        else:
            assert labels[label] in (*options, variable.get("allValue"), "")
            variables[variable["name"]] = labels[label]
    return variables


def has_data(prometheus, expression, instant):
    """Query as Grafana does: at one instant, or over a range."""
    now = time.time()
    if instant:
        values = [value for _, value in prometheus.query(expression)]
    else:
        span = {"start": now - 300, "end": now, "step": 1}
        result = prometheus.get("/api/v1/query_range", query=expression, **span)["data"]["result"]
        values = [float(value) for series in result for _, value in series["values"]]
    return any(map(math.isfinite, values))


@pytest.mark.parametrize("dashboard", DASHBOARDS, ids=lambda dashboard: dashboard["uid"])
def test_every_panel_has_data(prometheus_server, faulty_labels, dashboard):
    assert all(panel["targets"] for panel in dashboard["panels"])
    queries = [target for panel in dashboard["panels"] for target in panel["targets"]]
    queries += dashboard["annotations"].get("list", [])
    variables = resolve_variables(prometheus_server, faulty_labels | {"value": "(all)"})
    variables |= {"__rate_interval": "1m", "__range": "5m"}
    empty_queries = {substitute_variables(q["expr"], variables): q.get("instant") for q in queries}

    def has_all_data():
        for expression, instant in list(empty_queries.items()):
            if has_data(prometheus_server, expression, instant):
                del empty_queries[expression]
        return not empty_queries

    with suppress(TimeoutError):
        wait_until(has_all_data, "data", seconds=60)
    assert list(empty_queries) == []


def test_the_fleet_is_filtered_by_a_label(prometheus_server, faulty_labels):
    def count_assets(**selection):
        variables = resolve_variables(prometheus_server, faulty_labels | selection)
        query = substitute_variables(panel["targets"][0]["expr"], variables)
        return prometheus_server.query(query)[0][1]

    [panel] = [
        panel
        for dashboard in DASHBOARDS
        for panel in dashboard["panels"]
        if panel["title"] == "Assets"
    ]
    assert count_assets() == count_assets(value="south") == 1
    assert count_assets(value="(all)") == count_assets(label="", value="") >= 4


@pytest.mark.usefixtures("faulty_labels")
def test_rules_evaluate_and_use_only_existing_metrics(prometheus_server):
    groups = prometheus_server.get("/api/v1/rules")["data"]["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    metric_names = {
        name for r in rules for name in re.findall(r"(?:sensor_monitor|process)_\w+", r["query"])
    }
    assert metric_names <= prometheus_server.get("/api/v1/metadata")["data"].keys()


@pytest.mark.usefixtures("faulty_labels")
def test_promtool_accepts_the_metrics_of_the_demo(prometheus_server):
    (target,) = prometheus_server.get("/api/v1/targets")["data"]["activeTargets"]
    with urlopen(target["scrapeUrl"]) as response:
        result = run_promtool("check", "metrics", stdin=response.read().decode())
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@contextmanager
def serve_directory(directory):
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_asset_dashboard_selects_names_with_special_characters(tmp_path):
    names = ["Bob's pump", '6" valve', r"\\server\Engine.1", "{a}=(b)|$c", '`a`\\"', "Kühler 5%\n"]
    metrics = Metrics(
        FakeMonitor(*(build_snapshot(name, [name, "flow"]) for name in names)), build_config({})
    )
    (tmp_path / "metrics").write_bytes(asyncio.run(metrics.render_scrape())[0])
    [dashboard] = [
        dashboard for dashboard in DASHBOARDS if dashboard["uid"] == "sensor-monitor-asset"
    ]
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    [query] = [query for query in queries if "sensor_monitor_observed" in query]
    with serve_directory(tmp_path) as address, Prometheus(tmp_path, [address]) as prometheus:
        prometheus.wait_for_series("sensor_monitor_observed")
        for name in names:
            variables = resolve_variables(
                prometheus, {"asset": name, "channel": name, "label": "", "value": ""}
            )
            [(labels, _)] = prometheus.query(
                substitute_variables(query.removeprefix("max"), variables)
            )
            assert (labels["asset"], labels["channel"]) == (name, name)
