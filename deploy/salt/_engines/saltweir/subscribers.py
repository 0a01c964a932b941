"""Reads the message in which a tcp minion names itself to a publisher, for presence and for a move to this master.

A minion sends that message once, under the AES key of the moment. So saltweir is also given a lasting copy, under a
key of the masters' own, which any of them can put under a later AES key.
"""

import base64
import contextlib
from collections.abc import Callable
from typing import Any

import salt.crypt
import salt.master
import salt.payload

from . import shape, tls, wire
from .history import ACCEPTED, Key

_KEY_SIZE = 56


class Subscribers:
    def __init__(self, opts: dict[str, Any], seal: Callable[[], list[bytes]], key_of: Callable[[str], Key]) -> None:
        self._opts, self._seal, self._key_of = opts, seal, key_of

    def vouch(self, question: wire.Message) -> wire.Message:
        """Return each id and both forms of its message, or None for one that this master would ignore."""
        sealing = [base64.b64encode(tls.derive(secret, tls.SEAL, "subscriber", _KEY_SIZE)) for secret in self._seal()]
        aes = salt.master.SMaster.secrets["aes"]["secret"].value
        keys = [salt.crypt.Crypticle(self._opts, key) for key in (aes, *sealing)]
        answers = [self._judge(text, keys) for text in shape.field(question, "ids", [str])]
        return {field: [answer[i] for answer in answers] for i, field in enumerate(("names", "current", "lasting"))}

    def _judge(self, text: str, keys: list[Any]) -> tuple[str, str, str] | tuple[None, None, None]:
        for key in keys:
            with contextlib.suppress(Exception):  # Anyone who can reach the publish port can have sent it.
                plain = key.decrypt(salt.payload.loads(base64.b64decode(text))["load"])
                load = salt.payload.loads(plain.removeprefix(key.PICKLE_PAD))
                # With any other field, whoever knew an old key could have a job of their own put under the new one.
                if set(load) != {"id", "tok"} or not shape.is_minion_id(load["id"]):
                    break
                if self._key_of(load["id"]).state == ACCEPTED:
                    return load["id"], text if key is keys[0] else _envelope(keys[0], plain), _envelope(keys[1], plain)
        return None, None, None


def _envelope(key: Any, plain: bytes) -> str:
    return base64.b64encode(salt.payload.dumps({"enc": "aes", "load": key.encrypt(plain)}, use_bin_type=True)).decode()
