"""The runner's login, against a server on loopback. It needs a Python that has Salt."""

import http.server
import json
import pathlib
import runpy
import threading
import unittest

from salt.exceptions import CommandExecutionError

RUNNER = str(pathlib.Path(__file__).parent.parent / "_runners" / "saltweir.py")


class EchoLogin(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"login": self.headers["Authorization"]}).encode())


def status(**settings):
    return runpy.run_path(RUNNER, {"__opts__": {"saltweir": settings}})["status"]()


class LoginTest(unittest.TestCase):
    def setUp(self):
        server = http.server.HTTPServer(("127.0.0.1", 0), EchoLogin)
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.address = f"127.0.0.1:{server.server_port}"

    def test_it_is_sent_only_if_set(self):
        url = f"http://{self.address}"
        self.assertEqual(status(url=url, username="a", password="b"), {"login": "Basic YTpi"})
        self.assertEqual(status(url=url), {"login": None})

    def test_a_password_in_the_url_is_not_shown(self):
        with self.assertRaises(CommandExecutionError) as raised:
            status(url=f"http://a:hunter2@{self.address}")
        self.assertNotIn("hunter2", str(raised.exception))
