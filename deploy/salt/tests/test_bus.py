"""The engine on the event bus, through Salt's own client."""

import queue
import select
import socket
import tempfile
import threading
import unittest
import unittest.mock

import salt.config
import salt.payload
import salt.transport.frame
import salt.version
import support  # noqa: F401  It finds the engine.
from saltweir.bus import Bus


class BusTest(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        opts = salt.config.apply_master_config({"root_dir": self.folder, "id": "a"}) | {"sock_dir": self.folder}
        self.role = unittest.mock.Mock(**{"active.return_value": True})
        self.bus = Bus(opts, None, None, None, None, self.role, None)

    def connection(self, name, work, *args):
        listener = self.enterContext(socket.create_server(f"{self.folder}/{name}", family=socket.AF_UNIX))
        listener.settimeout(60)
        thread = threading.Thread(target=work, args=args, daemon=True)
        thread.start()
        self.addCleanup(thread.join, 60)
        return listener, self.enterContext(listener.accept()[0])

    def test_a_quiet_bus_is_not_subscribed_to_anew(self):
        heard = queue.Queue()

        def read(tag, data):
            heard.put(tag)
            if tag == "last":
                raise SystemExit  # which ends the thread quietly

        self.bus.read = read
        listener, subscriber = self.connection("master_event_pub.ipc", self.bus.follow, lambda: None)
        for tag in "first", "last":
            self.assertEqual(select.select([listener], [], [], 1.5)[0], [], "it has connected again")
            frames, event = salt.transport.frame, f"{tag}\n\n".encode() + salt.payload.dumps({})
            frame = frames.frame_msg_ipc if salt.version.__saltstack_version__.major < 3007 else frames.frame_msg
            subscriber.sendall(frame(event, raw_body=True))
            self.assertEqual(heard.get(timeout=60), tag)

    def test_the_role_is_announced_with_no_event_to_prompt_it(self):
        _, publisher = self.connection("master_event_pull.ipc", self.bus.announce)
        self.addCleanup(setattr, self.role.active, "side_effect", SystemExit)
        publisher.settimeout(60)
        self.assertIn(b"saltweir/active", publisher.recv(4096))
