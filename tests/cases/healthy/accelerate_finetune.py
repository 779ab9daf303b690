"""Fine-tune a small BERT with Accelerate: accumulation, clipping and a schedule."""

import itertools

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, TensorDataset
from transformers import BertConfig, BertForSequenceClassification, get_linear_schedule_with_warmup


def main():
    torch.set_num_threads(1)
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    config = BertConfig(
        vocab_size=4000, hidden_size=128, num_hidden_layers=3, num_attention_heads=4, intermediate_size=512
    )
    model = BertForSequenceClassification(config)
    data = TensorDataset(torch.randint(4000, (8192, 64)), torch.randint(2, (8192,)))
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5)
    schedule = get_linear_schedule_with_warmup(optimizer, 100, 10**6)
    model, optimizer, loader, schedule = accelerator.prepare(
        model, optimizer, DataLoader(data, 16, shuffle=True), schedule
    )
    model.train()
    history = []
    for epoch in itertools.count():
        for step, (ids, labels) in enumerate(loader):
            with accelerator.accumulate(model):
                loss = model(input_ids=ids, labels=labels).loss
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            history.append(loss.item())
            if step % 20 == 19:
                accelerator.print(f"epoch {epoch} step {step} loss {sum(history[-20:]) / 20:.4f}")
            if (epoch, step) == (0, 7):
                print("ready", flush=True)


if __name__ == "__main__":
    main()
