"""An engine's peer groups: their members, and how far in event time each may be compared."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from monitor.config.peers import find_peer_group
from monitor.config.root import Config
from monitor.model.events import Event
from monitor.model.snapshot import Output
from monitor.model.state import State
from monitor.peers.alerts import MemberAlerts, is_comparable
from monitor.peers.centre import MIN_RUNNING_SHARE
from monitor.peers.group import PeerGroup
from monitor.peers.records import NEVER

DEFAULT_LATENESS_SECONDS = 5.0  # How much later than its peers' a reading may reach Kafka.
MAX_LEAD_TIMES = 10_000


class PeerRegistry:
    def __init__(self) -> None:
        self.groups_by_asset: dict[str, PeerGroup] = {}
        self.late_count = 0  # Readings that arrived after their row was compared.
        self._groups: dict[str, PeerGroup] = {}
        # By group: the caller's clock, and the event time that the members had reached by then.
        self._lead_times: dict[str, deque[tuple[float, int]]] = defaultdict(
            lambda: deque(maxlen=MAX_LEAD_TIMES)
        )

    def add_asset(
        self,
        asset: str,
        config: Config,
        state: State | None,
        active_alerts: Iterable[Event],
        output: Output,
    ) -> None:
        """Add `asset` to its group, if it has one. `active_alerts` are from its own detectors.

        `state` is from `PeerGroup.save_member`, and `output` has the events of restoring the asset.
        """
        settings = find_peer_group(config.peers, asset)
        identity = settings and (settings.name, list(settings.channels))
        if state and identity != (state["group"], list(state["names"])):
            alerts = MemberAlerts(asset)
            alerts.restore(state["alerts"])
            for event in filter(is_comparable, output.events):
                alerts.delay_event(event, 0)
            output.events = [event for event in output.events if not is_comparable(event)]
            output.events += alerts.retire_alerts(int(state["clock"]["time"][0]))
            state = None
        if settings is None:
            return
        group = self._groups.get(settings.name)
        if group is None:
            group = self._groups[settings.name] = PeerGroup(settings)
        self.groups_by_asset[asset] = group
        roles = [config.channels.get_role(asset, channel) for channel in settings.channels]
        member = group.add_member(asset, config.get_asset_settings(asset), roles, state)
        if state is None:
            member.alerts.adopt_published(active_alerts)
        else:
            self.delay_events(output, lambda _: 0)

    def remove_asset(self, asset: str) -> None:
        if group := self.groups_by_asset.pop(asset, None):
            group.remove_member(asset)
            if not group.members:
                del self._groups[group.settings.name]
                self._lead_times.pop(group.settings.name, None)

    def delay_events(self, output: Output, get_period: Callable[[str], int]) -> None:
        """Move the members' own events from `output` to their groups."""
        output.events = [
            event
            for event in output.events
            if not (group := self.groups_by_asset.get(event.asset))
            or not group.delay_event(event, get_period(event.asset), output)
        ]

    def advance_groups(self, assets: Iterable[str], output: Output, *, is_ordered: bool) -> None:
        """Follow a batch of `assets`. `is_ordered` says that no later batch has an earlier time."""
        horizons: dict[PeerGroup, int] = {}
        for asset in assets:
            if group := self.groups_by_asset.get(asset):
                horizons[group] = max(horizons.get(group, NEVER), group.members[asset].time)
        for group, horizon in horizons.items():
            if is_ordered or group.is_full:
                self.late_count += group.compare_until(horizon if is_ordered else NEVER, output)

    def compare_complete_rows(
        self, now: float, watermarks: Mapping[str, float], config: Config, output: Output
    ) -> None:
        """Compare the rows for which every reading has arrived.

        `watermarks` has the time on the caller's clock up to which an asset's input has been read.
        """
        for name, group in self._groups.items():
            lead_times, members = self._lead_times[name], group.members.values()
            lead_time = _find_lead_time([member.time for member in members if not member.is_silent])
            if not lead_times or lead_times[-1][1] != lead_time:
                lead_times.append((now, lead_time))
            lateness = config.get_asset_settings(min(group.members)).grid.lateness
            cutoff = min(watermarks.get(asset, -float("inf")) for asset in group.members)
            cutoff -= lateness.seconds if lateness else DEFAULT_LATENESS_SECONDS
            while len(lead_times) > 1 and lead_times[1][0] <= cutoff:
                lead_times.popleft()
            if lead_times[0][0] > cutoff:
                continue
            if lead_times[0][1] != NEVER:
                self.late_count += group.compare_until(lead_times[0][1], output)
            elif len(lead_times) == 1:  # Every member is silent.
                self.late_count += group.flush_rows(output)

    def flush_groups(self, output: Output) -> None:
        for group in self._groups.values():
            self.late_count += group.flush_rows(output)


def _find_lead_time(times: Sequence[int]) -> int:
    """Return a time that enough members have reached, so that a fast clock cannot close rows."""
    count = min(max(2, int(MIN_RUNNING_SHARE * len(times))), len(times))
    return sorted(times)[-count] if count else NEVER
