"""A threaded http.server that scores feature rows, on a Unix socket, with a client that asks ten times a second."""

import http.client
import itertools
import json
import multiprocessing
import pathlib
import random
import socket
import socketserver
import time
from http.server import BaseHTTPRequestHandler

SOCKET = "scoring.sock"


class Connection(http.client.HTTPConnection):
    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(SOCKET)


def client():
    for count in itertools.count():
        connection = Connection("localhost")
        connection.request("POST", "/score", json.dumps([[random.random() for _ in range(32)] for _ in range(8)]))
        assert len(json.load(connection.getresponse())) == 8
        connection.close()
        if count == 10:
            print("ready", flush=True)
        time.sleep(random.uniform(0.05, 0.15))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.score(rows)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def load(self):
        import torch
        from torch import nn

        torch.set_num_threads(1)
        model = nn.Sequential(
            nn.Linear(32, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1)
        ).eval()

        @torch.inference_mode()
        def score(rows):
            return model(torch.tensor(rows)).sigmoid().flatten().tolist()

        self.score = score


if __name__ == "__main__":
    pathlib.Path(SOCKET).unlink(missing_ok=True)
    with Server(SOCKET, Handler) as server:
        server.load()
        multiprocessing.get_context("spawn").Process(target=client, daemon=True).start()
        server.serve_forever()
