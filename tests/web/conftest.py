import pytest

from monitor.config.http import HttpSettings
from monitor.config.types import Secret
from monitor.model.snapshot import Coverage
from tests.web.samples import TOKEN, FakeMonitor, build_alert, build_snapshot, run_server


@pytest.fixture
def monitor():
    return FakeMonitor(
        build_snapshot("pump-10"),
        build_snapshot("pump-2", alerts=(build_alert(),)),
        build_snapshot("pump-3"),
        build_snapshot("fan", coverage=Coverage.WARMING_UP),
        build_snapshot("press", is_running=False),
    )


@pytest.fixture
def server(monitor):
    with run_server(monitor, HttpSettings(listen="127.0.0.1:0", token=Secret(TOKEN))) as running:
        yield running
