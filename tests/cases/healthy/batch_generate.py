"""Sample completions for batches of prompts and write them as JSON lines."""

import itertools
import json

import torch
from transformers import LlamaConfig, LlamaForCausalLM


def prompts(batch_size):
    while True:
        yield torch.randint(3, 2000, (batch_size, int(torch.randint(12, 25, ()))))


@torch.inference_mode()
def complete(model, ids):
    out = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=16, do_sample=True, top_k=40, pad_token_id=0
    )
    return out[:, ids.shape[1] :].tolist()


def main():
    torch.set_num_threads(1)
    config = LlamaConfig(
        vocab_size=2000, hidden_size=384, intermediate_size=1024, num_hidden_layers=3, num_attention_heads=6
    )
    model = LlamaForCausalLM(config).eval()
    with open("completions.jsonl", "w") as file:
        for batch, ids in zip(itertools.count(), prompts(16)):
            for tokens in complete(model, ids):
                file.write(json.dumps({"batch": batch, "tokens": tokens}) + "\n")
            file.flush()
            if batch == 2:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
