"""Hugging Face's Trainer over many epochs, with workers, checkpoints and a long evaluation. Nothing is wrong."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.set_num_threads(1)
config = GPT2Config(vocab_size=4000, n_positions=64, n_embd=128, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0)
data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(4000, (4000, 64))]
arguments = TrainingArguments(
    "output",
    per_device_train_batch_size=8,
    num_train_epochs=1000,
    report_to=[],
    use_cpu=True,
    dataloader_num_workers=1,
    save_steps=300,
    save_total_limit=1,
    eval_strategy="steps",
    eval_steps=400,
)
Trainer(GPT2LMHeadModel(config), arguments, train_dataset=data, eval_dataset=data[:2400]).train()
