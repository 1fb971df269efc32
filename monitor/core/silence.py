"""The condition of an asset that has stopped reporting."""

from monitor.alerts.lifecycle import Lifecycle
from monitor.diagnosis.conditions import Condition, Rank, Subject
from monitor.model.events import Diagnosis, Event, Resolution
from monitor.model.state import State
from monitor.model.times import SECOND, format_time

SUBJECT = Subject("asset")


class AssetSilence:
    """Its times are stream times, so that its alert has the same id after a restart."""

    def __init__(self, asset: str) -> None:
        self.is_silent = False  # Stays True after an operator resolves the alert.
        self._alerts = Lifecycle(asset)

    @property
    def alert(self) -> Event | None:
        alert = self._alerts.alerts.get(SUBJECT)
        return alert.event if alert else None

    def fire_alert(
        self, last_time: int, timeout: int, seconds: float, is_stalled: bool
    ) -> list[Event]:
        """`is_stalled` says that readings arrive, but all under the timestamp `last_time`."""
        asset, last = self._alerts.asset, f"{format_time(last_time)} UTC"
        summary = f"{asset} has sent no new reading since {last}"
        if is_stalled:
            summary = (
                f"{asset} sends changing values under the timestamp {last}, so they are not "
                "scored. Check its clock"
            )
        diagnosis = Diagnosis(
            channel=None,
            kind="silent",
            detector="silence",
            score=seconds,
            threshold=timeout / SECOND,
            summary=summary,
        )
        self.is_silent = True
        condition = Condition(diagnosis, Rank.FAILURE, onset_time=last_time)
        return self._alerts.update_alerts({SUBJECT: condition}, {}, last_time + timeout)

    def resolve_alert(self, resolution: Resolution, time: int = 0) -> list[Event]:
        self.is_silent &= resolution != "recovered"
        return self._alerts.update_alerts({}, {SUBJECT: resolution}, time)

    def save(self) -> State:
        return self._alerts.save() | {"is_silent": self.is_silent}

    def restore(self, state: State) -> None:
        self._alerts.restore(state)
        self.is_silent = state["is_silent"]
