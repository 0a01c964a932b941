"""What the relay says on this master's bus, to those who wait there for a job."""

import logging
from typing import Any

from .dispatch import FIND_JOB, Expired, Load, StillWaiting

log = logging.getLogger(__name__)


def is_copy(data: dict[str, Any], run: str) -> bool:
    """Return whether the engine of that run has fired an event. No minion knows a run."""
    return isinstance(mark := data.get("saltweir"), dict) and mark.get("run") == run


class Answers:
    def __init__(self, bus: Any, run: str, max_age: int) -> None:
        self._bus, self._run, self._max_age = bus, run, max_age

    def copy(self, tag: str, data: dict[str, Any], relayed_from: str = "", reacts: bool = False) -> None:
        """Fire an event with a mark. The reactor skips those of its own user."""
        data.pop("_ipc_token", None)
        mark = {"relayed_from": relayed_from, "user": data.get("user"), "run": self._run}
        self._fire(tag, {**data, "user": data.get("user") if reacts else "Reactor", "saltweir": mark})

    def returned(self, load: Load, minion: str, result: dict[str, Any], reacts: bool = False) -> None:
        data = {"jid": load["jid"], "id": minion, "fun": load.get("fun"), "fun_args": load.get("arg", []), **result}
        self.copy(f"salt/job/{load['jid']}/ret/{minion}", {"user": load.get("user"), **data}, reacts=reacts)

    def still_waiting(self, job: StillWaiting) -> None:
        self.returned({"jid": job.poll, "fun": FIND_JOB}, job.minion, {"return": {"jid": job.jid}, "retcode": 0})

    def expired(self, job: Expired) -> None:
        jid, function = job.load["jid"], job.load["fun"]
        if job.sent:
            why = "The job may not have reached the minion, as masters changed or were cut off. It is not sent again."
        else:
            why = f"The job was not sent, and never will be: for {self._max_age} s no linked master had the minions."
        log.warning("saltweir gives up job %s for %d minions (%r). %s", jid, len(job.minions), job.minions[:3], why)
        data = {"jid": jid, "fun": function, "minions": job.minions, "sent": job.sent}
        self._fire(f"saltweir/job/{jid}/expired", data)
        # Salt takes a minion to be up if it returns a ping, whatever the return says.
        if not job.sent and function != "test.ping":
            for minion in job.minions:
                self.returned(job.load, minion, {"return": why, "retcode": 1, "success": False, "out": "no_return"})

    def _fire(self, tag: str, data: dict[str, Any]) -> None:
        if not self._bus.fire_event(data, tag):
            raise OSError("the master's event bus did not take an event")
