"""Runs SQL on a chDB wheel, for oldclickhouse.go: python3 -c "$(cat oldengine.py)" PORT

A request's path names the output format, and its body is the statement.
"""
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import MagicMock

sys.modules["pyarrow"] = MagicMock()  # chDB imports it for results that are never asked for here.

import chdb.session

engine = chdb.session.Session(os.path.abspath("data"))
prefix = ""
if chdb.__version__.startswith("2."):  # It starts anew for each statement, and its default database keeps nothing.
    engine.query("CREATE DATABASE IF NOT EXISTS stored ENGINE = Atomic")
    prefix = "USE stored; "


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        statement = self.rfile.read(int(self.headers["Content-Length"])).decode()
        try:
            result = engine.query(prefix + statement, self.path[1:])
            status, body = 200, result.bytes() if result is not None else b""
        except Exception as fault:
            status, body = 500, str(fault).encode()
            engine.query("SELECT 1")  # Otherwise the next result starts with what the failed statement wrote.
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
