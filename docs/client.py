"""Captures a process for a second through gpuprofd. daemon.md shows how to run it."""

import sys
from pathlib import Path

import grpc

from proto import control_pb2, control_pb2_grpc

address, pid, output, *tls_files = sys.argv[1:]
if tls_files:
    ca, certificate, key = (Path(name).read_bytes() for name in tls_files)
    channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(ca, key, certificate))
else:
    channel = grpc.insecure_channel(address, options=[("grpc.default_authority", "localhost")])

request = control_pb2.CaptureRequest(targets={"pids": [int(pid)]}, duration_ns=10**9)
try:
    with channel, open(output, "wb") as file:
        for event in control_pb2_grpc.ControlStub(channel).Capture(request):
            file.write(event.data)
except grpc.RpcError as error:
    fix = dict(error.trailing_metadata()).get("gpuprof-fix-bin", b"").decode()
    sys.exit(f"{error.details()}\n{fix}")
