"""FastAPI around generate(), with bursts of requests and lulls of up to a minute. Nothing is wrong."""

import asyncio
import subprocess

import torch
import uvicorn
from fastapi import FastAPI
from transformers import GPT2Config, GPT2LMHeadModel

torch.set_num_threads(1)
config = GPT2Config(vocab_size=1000, n_embd=64, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config).eval()
app = FastAPI()


@app.get("/gen")
async def gen():
    prompt = torch.ones(1, 8, dtype=torch.long)
    return (await asyncio.to_thread(model.generate, prompt, max_new_tokens=16, pad_token_id=0))[0].tolist()


BURST = (
    "for i in $(seq 100); do curl -so /dev/null --noproxy '*' --unix-socket server.sock localhost/gen; sleep 0.1; done"
)
subprocess.Popen(f"while true; do for lull in 3 8 20 60; do {BURST}; sleep $lull; done; done", shell=True)
uvicorn.run(app, uds="server.sock", log_level="warning")
