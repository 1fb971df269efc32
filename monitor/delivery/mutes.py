"""The mutes that operators have set. A target has one current mute, and any scheduled ones."""

from collections.abc import Callable, Iterable

from monitor.model.actions import Mute, Unmute
from monitor.model.errors import InputError
from monitor.model.events import Event

MAX_MUTES_PER_TARGET = 50


class Mutes:
    def __init__(self, mutes: Iterable[Mute] = ()) -> None:
        self._mutes: dict[tuple[str, str | None], list[Mute]] = {}
        for mute in mutes:
            self.restore(mute)

    def add_mute(self, mute: Mute, now: float) -> list[Mute]:
        """Return the mutes that it replaces: the current one, or one with the same start."""
        if mute.until.timestamp() <= now:
            return []
        replaced = self._remove_if(
            mute,
            now,
            lambda other: (
                other.has_started(now) if mute.has_started(now) else other.since == mute.since
            ),
        )
        mutes = self._mutes.setdefault((mute.asset, mute.channel), [])
        if len(mutes) >= MAX_MUTES_PER_TARGET:
            raise InputError(f"{mute.asset!r} has {MAX_MUTES_PER_TARGET} mutes; cancel one first")
        mutes.append(mute)
        return replaced

    def restore(self, mute: Mute) -> None:
        mutes = self._mutes.setdefault((mute.asset, mute.channel), [])
        if mute not in mutes:
            mutes.append(mute)

    def remove_mute(self, unmute: Unmute, now: float) -> list[Mute]:
        """Remove and return the mute at `since`, else the current one, else the scheduled ones."""
        if unmute.since:
            return self._remove_if(unmute, now, lambda mute: mute.since == unmute.since)
        current = self._remove_if(unmute, now, lambda mute: mute.has_started(now))
        return current or self._remove_if(unmute, now, lambda _: True)

    def remove_assets(self, assets: set[str]) -> None:
        self._mutes = {key: mutes for key, mutes in self._mutes.items() if key[0] not in assets}

    def is_muted(self, event: Event, now: float) -> bool:
        return any(
            mute.has_started(now) and mute.until.timestamp() > now
            for channel in (None, event.channel)
            for mute in self._mutes.get((event.asset, channel), ())
        )

    def list_unexpired(self, now: float) -> list[Mute]:
        self._mutes = {
            key: unexpired
            for key, mutes in self._mutes.items()
            if (unexpired := [mute for mute in mutes if mute.until.timestamp() > now])
        }
        return [mute for mutes in self._mutes.values() for mute in mutes]

    def _remove_if(
        self, action: Mute | Unmute, now: float, predicate: Callable[[Mute], bool]
    ) -> list[Mute]:
        key = action.asset, action.channel
        mutes = [mute for mute in self._mutes.get(key, ()) if mute.until.timestamp() > now]
        self._mutes[key] = [mute for mute in mutes if not predicate(mute)]
        return [mute for mute in mutes if predicate(mute)]
