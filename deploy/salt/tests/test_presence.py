"""The presence follower's decisions, against a made-up saltweir. It needs a Python that has Salt."""

import pathlib
import tempfile
import time
import unittest
from typing import Any

import support  # noqa: F401  It finds the engine.
from saltweir import presence


class FollowerTest(unittest.TestCase):
    def setUp(self) -> None:
        self.now = 1_800_000_000.0
        self.journal, self.seq = "first", 1000
        self.entries: list[dict[str, Any]] = []
        self.rows: dict[str, dict[str, Any]] = {}
        self.fired: list[tuple[str, dict[str, Any]]] = []
        self.bus_up = True
        runners = {"saltweir.events": self.events, "saltweir.minions": self.minions}
        self.follower = presence._Follower(presence._Place(), runners, self.fire, 60)
        self.becomes("web", True)
        self.becomes("db", True)
        self.assertEqual(self.poll(), [], "installing the engine announced the fleet")

    def events(self, after: int = 0, limit: int = 3) -> dict[str, Any]:
        later = [entry for entry in self.entries if entry["seq"] > after]
        return {
            "journal": self.journal,
            "events": later[:limit],
            "last_seq": self.seq,
            "more": len(later) > limit,
        }

    def minions(self, state: str | None = None) -> list[dict[str, Any]]:
        return [row for row in self.rows.values() if row["present"] or not state]

    def fire(self, data: dict[str, Any], tag: str) -> None:
        if not self.bus_up:
            raise OSError("no bus")
        self.fired.append((tag, data))

    def record(self, kind: str, ago: float = 0, **fields: Any) -> None:
        self.seq += 1
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S.123456789Z", time.gmtime(self.now - ago))
        self.entries.append({"seq": self.seq, "time": stamp, "type": kind, **fields})

    def becomes(self, minion: str, present: bool, ago: float = 0) -> None:
        self.rows[minion] = {"id": minion, "present": present, "since": "some time"}
        self.record("minion.new" if present else "minion.lost", ago, id=minion)

    def poll(self, later: float = 1) -> list[dict[str, Any]]:
        self.now += later
        self.fired = []
        self.follower.poll(self.now)
        return [data for tag, data in self.fired if tag != "salt/presence/present"]

    def test_changes_keep_their_order_and_are_said_once(self) -> None:
        self.becomes("web", False)
        self.becomes("app", True)
        self.becomes("web", True)
        self.becomes("db", False)
        self.assertEqual(
            self.poll(),
            [
                {"new": ["app"], "lost": ["web"]},
                {"new": ["web"], "lost": []},
                {"new": [], "lost": ["db"]},
            ],
        )
        self.assertEqual(self.poll(60), [])
        self.assertEqual(self.fired, [("salt/presence/present", {"present": ["web", "app"]})])

    def test_events_that_left_the_journal_are_made_up_for(self) -> None:
        self.becomes("web", False)
        self.becomes("app", True)
        self.entries = []
        self.assertEqual(self.poll(60), [{"new": ["app"], "lost": ["web"]}])

    def test_a_lost_state_file_makes_nobody_lost_or_new(self) -> None:
        self.journal, self.seq, self.entries, self.rows = "second", 5000, [], {}
        self.assertEqual(self.poll(), [])
        self.rows["web"] = {"id": "web", "present": False}
        self.assertEqual(self.poll(60), [])
        self.becomes("web", True)
        self.becomes("db", True)
        self.becomes("db", False)
        self.assertEqual(self.poll(), [{"new": [], "lost": ["db"]}])

    def test_another_saltweirs_past_is_not_replayed(self) -> None:
        self.journal, self.seq, self.entries = "other", 10, []
        self.becomes("web", False, ago=86400)
        self.record("master.changed", ago=86400, to="old")
        self.record("master.changed", to="new")
        self.assertEqual([data.get("to") for data in self.poll(60)], ["new"])

    def test_a_change_that_the_bus_refused_is_fired_later(self) -> None:
        self.becomes("web", False)
        self.bus_up = False
        self.assertRaises(OSError, self.poll)
        self.bus_up = True
        self.assertEqual(self.poll(), [{"new": [], "lost": ["web"]}])

    def test_the_place_is_remembered_and_a_damaged_one_dropped(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder) / "saltweir" / "engine.json"
            presence._save(str(path), self.follower.place)
            self.assertEqual(presence._load(str(path)), self.follower.place)
            for damaged in ("{", "[]", '{"after": "x"}'):
                path.write_text(damaged)
                self.assertEqual(presence._load(str(path)), presence._Place())
