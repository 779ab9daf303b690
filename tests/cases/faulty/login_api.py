"""A FastAPI service on a Unix socket. The async login route hashes passwords on the event loop."""

import hashlib
import hmac
import http.client
import itertools
import json
import multiprocessing
import os
import socket
import threading
import time
from contextlib import asynccontextmanager

import numpy as np
import uvicorn
from fastapi import FastAPI

SOCKET = "api.sock"
SALT = os.urandom(16)
CATALOGUE = np.random.rand(500, 16)
USERS = {}


def hash_password(password):
    return hashlib.pbkdf2_hmac("sha512", password.encode(), SALT, 800_000)  # HASH


@asynccontextmanager
async def lifespan(app):
    USERS["demo"] = hash_password("demo")
    yield


app = FastAPI(lifespan=lifespan)


@app.post("/login")
async def login(user: str, password: str):
    return {"ok": hmac.compare_digest(hash_password(password), USERS[user])}


@app.get("/similar/{item}")
async def similar(item: int):
    return np.argsort(-(CATALOGUE @ CATALOGUE[item]))[:5].tolist()


def ask(method, path):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(SOCKET)
    connection.request(method, path)
    assert json.load(connection.getresponse())
    connection.close()


def client():
    while True:
        try:
            ask("GET", "/similar/0")
            break
        except OSError:
            time.sleep(0.2)
    print("ready", flush=True)
    for count in itertools.count(1):
        request = ("POST", "/login?user=demo&password=demo") if count % 35 == 0 else ("GET", f"/similar/{count % 500}")
        threading.Thread(target=ask, args=request).start()
        time.sleep(0.1)


if __name__ == "__main__":
    multiprocessing.Process(target=client, daemon=True).start()
    uvicorn.run(app, uds=SOCKET, log_level="warning")
