"""A model of small layers, which calls another module every few microseconds."""

import argparse
import time

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=10)
parser.add_argument("--disguise", action="store_true", help="rename Module.__call__, so that no module is looked for")
args = parser.parse_args()

torch.set_num_threads(1)
if args.disguise:
    nn.Module.__call__.__code__ = nn.Module.__call__.__code__.replace(co_name="disguised_call")


def spin():
    layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    model, x = nn.Sequential(nn.TransformerEncoder(layer, 24)), torch.randn(1, 16, 64)
    print("ready", flush=True)
    end = time.monotonic() + args.seconds
    while time.monotonic() < end:
        model(x)


spin()
