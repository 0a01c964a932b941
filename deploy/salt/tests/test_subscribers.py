"""The engine's word on tcp subscribers' ids."""

import base64
import types
import unittest
from typing import Any
from unittest import mock

import salt.crypt
import salt.master
import salt.payload
import support  # noqa: F401  It finds the engine.
from saltweir.history import ACCEPTED, NO_KEY, Key
from saltweir.subscribers import Subscribers


class SubscribersTest(unittest.TestCase):
    def setUp(self) -> None:
        self.enterContext(mock.patch.dict(salt.master.SMaster.secrets))
        self.rotate()
        self.secrets, self.keys = [b"shared"], {"web": Key(ACCEPTED, "pub")}

    def rotate(self) -> None:
        key = salt.crypt.Crypticle.generate_key_string().encode()
        salt.master.SMaster.secrets["aes"] = {"secret": types.SimpleNamespace(value=key)}
        self.aes = salt.crypt.Crypticle({}, key)

    def named(self, **load: Any) -> str:
        sealed = self.aes.dumps({"id": "web", "tok": b"\xff\x00", **load})
        return base64.b64encode(salt.payload.dumps({"enc": "aes", "load": sealed}, use_bin_type=True)).decode()

    def vouch(self, text: str) -> tuple[Any, Any]:
        subscribers = Subscribers({}, lambda: self.secrets, lambda minion: self.keys.get(minion, NO_KEY))
        answer = subscribers.vouch({"ids": [text]})
        self.assertEqual(answer["names"], [answer["current"][0] and "web"])
        return answer["current"][0], answer["lasting"][0]

    def plain(self, text: str) -> Any:
        return self.aes.decrypt(salt.payload.loads(base64.b64decode(text))["load"])

    def test_an_id_outlasts_a_rotation_only_in_its_lasting_form(self) -> None:
        named = self.named()
        plain, (current, lasting) = self.plain(named), self.vouch(named)
        self.assertEqual(current, named)
        self.rotate()
        self.assertEqual(self.vouch(named), (None, None))
        self.secrets.insert(0, b"next")
        current, _ = self.vouch(lasting)
        self.assertEqual(self.plain(current), plain)
        self.assertEqual(self.vouch(current)[0], current)
        self.secrets = [b"of other masters"]
        self.assertEqual(self.vouch(lasting), (None, None))

    def test_nothing_but_an_accepted_minions_id_is_vouched_for(self) -> None:
        _, lasting = self.vouch(self.named())
        for text in (self.named(id="db"), self.named(id="../web"), self.named(fun="cmd.run"), "", "wQ==", "?"):
            self.assertEqual(self.vouch(text), (None, None))
        self.keys.clear()
        self.assertEqual(self.vouch(lasting), (None, None))
