"""Follows saltweir's journal, and fires its presence and changes of master on this master's bus."""

import calendar
import dataclasses
import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import salt.utils.atomicfile
import salt.utils.event

from . import umask
from .role import Role

log = logging.getLogger(__name__)

# The reactor starts beside the engine, and misses what is fired before it listens.
_REACTOR_START = 5.0
# So long after a change of master, each master knows its part.
_ROLE_LAG = 0.5
# How far the clocks of two hosts may differ.
_SKEW = 30.0


@dataclasses.dataclass
class _Place:
    """What the engine remembers across restarts."""

    journal: str = ""
    after: int = 0
    # Events from before this time are old news. It is set on meeting another journal.
    not_before: float = 0.0
    heard_at: float = 0.0
    # The last that the bus was told of each minion.
    told: dict[str, bool] = dataclasses.field(default_factory=dict)


class _Follower:
    """Turns the journal into Salt's events. It touches no disk and reads no clock."""

    def __init__(
        self,
        place: _Place,
        runners: Mapping[str, Callable[..., Any]],
        fire: Callable[[dict[str, Any], str], Any],
        interval: float,
    ) -> None:
        self.place = place
        self.unsaved = False
        self._runners = runners
        self._fire = fire
        self._interval = interval
        self._roll_call_at = 0.0
        self._change: dict[str, bool] = {}

    def poll(self, now: float) -> None:
        if not self.place.journal:
            self._begin()
        while self._read_page(now):
            pass
        self.place.heard_at = now
        if abs(now - self._roll_call_at) >= self._interval:
            self._roll_call()
            self._roll_call_at = now

    def _begin(self) -> None:
        """Take the fleet as it is: installing the engine makes no minion new."""
        page = self._runners["saltweir.events"](limit=1)
        rows = self._runners["saltweir.minions"](state="present")
        self.place.told = {row["id"]: True for row in rows}
        self.place.journal, self.place.after = page["journal"], page["last_seq"]
        self.unsaved = True

    def _read_page(self, now: float) -> bool:
        place = self.place
        page = self._runners["saltweir.events"](after=place.after)
        if page["journal"] != place.journal or page["last_seq"] < place.after:
            log.warning("saltweir has another journal: it lost its state, or it is another one")
            place.journal, place.after = page["journal"], 0
            place.not_before = place.heard_at - _SKEW
            # Its roster is not to be believed until the minions have had time to reconnect.
            self._roll_call_at = now
            return True
        for event in page["events"]:
            if _seconds(event["time"]) >= place.not_before:
                self._handle(event)
            if not self._change:
                place.after = event["seq"]
        self._announce()
        if page["events"]:
            place.after, self.unsaved = page["events"][-1]["seq"], True
        return bool(page["more"])

    def _handle(self, event: dict[str, Any]) -> None:
        if event["type"] in ("minion.new", "minion.lost"):
            self._note(event["id"], event["type"] == "minion.new")
        elif event["type"] == "minion.forgotten":
            self._announce()
            self.place.told.pop(event["id"], None)
        elif event["type"] == "master.changed":
            self._announce()
            data = {name: event.get(name, "") for name in ("pool", "from", "to", "reason", "seq")}
            self._fire({**data, "planned": event.get("planned", False)}, "saltweir/master/changed")

    def _note(self, minion: str, present: bool) -> None:
        # One event cannot say in which order a minion came and went.
        if minion in self._change:
            self._announce()
        if self.place.told.get(minion) != present:
            self._change[minion] = present

    def _announce(self) -> None:
        change, self._change = self._change, {}
        if change:
            new = [minion for minion, present in change.items() if present]
            lost = [minion for minion, present in change.items() if not present]
            self._fire({"new": new, "lost": lost}, "salt/presence/change")
            self.place.told.update(change)

    def _roll_call(self) -> None:
        """Make up for events that left the journal unread, and say who is present."""
        rows = self._runners["saltweir.minions"]()
        for row in rows:
            # A minion that saltweir has no word of is not lost: its roster may be a new one.
            lost = row["present"] is False and "since" in row and self.place.told.get(row["id"])
            if row["present"] or lost:
                self._note(row["id"], row["present"])
        self._announce()
        self._fire({"present": [r["id"] for r in rows if r["present"]]}, "salt/presence/present")
        self.unsaved = True


def _seconds(timestamp: str) -> int:
    return calendar.timegm(time.strptime(timestamp[:19], "%Y-%m-%dT%H:%M:%S"))


def _load(path: str) -> _Place:
    try:
        with open(path, encoding="utf-8") as file:
            place = _Place(**json.load(file))
        if isinstance(place.after, int) and isinstance(place.told, dict):
            return place
    except FileNotFoundError:
        return _Place()
    except (OSError, ValueError, TypeError):
        pass
    log.warning("%s is unreadable, so saltweir's journal is followed from its end", path)
    return _Place()


def _save(path: str, place: _Place) -> None:
    with umask.LOCK:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with salt.utils.atomicfile.atomic_open(path, "w") as file:
            json.dump(vars(place), file)


def follow(
    opts: dict[str, Any], runners: Mapping[str, Callable[..., Any]], poll: float, interval: float, role: Role
) -> None:
    """Run for good. It reaches saltweir through the ``saltweir`` runner."""
    path = os.path.join(opts["cachedir"], "saltweir", "engine.json")
    place = _load(path)
    if place.journal:
        time.sleep(_REACTOR_START)
    with salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False) as bus:

        def fire(data: dict[str, Any], tag: str) -> None:
            if tag == "saltweir/master/changed" and role.active() is not None:
                time.sleep(_ROLE_LAG)
            # Each master fires these. The reactor skips this user's, so that only the active master's runs.
            if role.active() is False and role.another_is_active:
                data = {**data, "user": "Reactor", "saltweir": {"standby": True}}
            if not bus.fire_event(data, tag):
                raise OSError("the master's event bus did not take an event")

        follower = _Follower(place, runners, fire, interval)
        failing = False
        while True:
            try:
                follower.poll(time.time())
                # Saved after firing: a crash between the two repeats an event and loses none.
                if follower.unsaved:
                    _save(path, place)
                    follower.unsaved = False
            except Exception as error:  # Salt would not start the engine again.
                if not failing:
                    log.warning("The saltweir engine will keep trying: %r", error)
                failing = True
            else:
                if failing:
                    log.warning("The saltweir engine works again")
                failing = False
            time.sleep(poll)
