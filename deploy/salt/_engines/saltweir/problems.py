"""What keeps the engine from its work, for the master's log and for saltweir's findings."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

log = logging.getLogger(__name__)

_MOST = 50
# A problem with something that is never tried again, since it has gone, ends by itself.
_LASTS = 600.0


class Problems:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, tuple[str, float]] = {}

    @contextlib.contextmanager
    def watch(self, work: str, failures: list[str] | None = None) -> Iterator[None]:
        """Note an exception and swallow it, so that one bad file stops nothing else. work completes "cannot ..."."""
        try:
            yield
        except Exception as error:
            if failures is not None:
                failures.append(work)
            sentence = f"cannot {work}: {str(error)[:300] or type(error).__name__}"
            with self._lock:
                if work not in self._open and len(self._open) < _MOST:
                    log.warning("The saltweir engine %s", sentence, exc_info=log.isEnabledFor(logging.DEBUG))
                if work in self._open or len(self._open) < _MOST:
                    self._open[work] = sentence, time.monotonic()
        else:
            if work in self._open:
                with self._lock:
                    self._open.pop(work, None)

    def sentences(self) -> list[str]:
        with self._lock:
            self._open = {work: was for work, was in self._open.items() if time.monotonic() - was[1] < _LASTS}
            return [sentence for sentence, _ in self._open.values()]
