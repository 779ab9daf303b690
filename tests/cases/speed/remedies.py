"""Jobs before and after the advice that gpuprof gives them. Usage: NAME before|after

Each prints `ready`, and then `step` for each unit of work. `tools/bench advice` compares their speed.
"""

import asyncio
import gc
import multiprocessing
import random
import sys
import threading
import time

import torch
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, Dataset, RandomSampler, TensorDataset

name, after = sys.argv[1], sys.argv[2] == "after"
torch.set_num_threads(1)


def trainer(width=512, batch=256, device="cpu", layers=2, **options):
    model = nn.Sequential(*[part for _ in range(layers) for part in (nn.Linear(width, width), nn.GELU())]).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    usual = torch.randn(batch, width, device=device)

    def step(x=usual):
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return model, step


def steps():
    for index in range(10**9):
        yield index
        print("ready" if index == 3 else "step", flush=True)


class Samples(Dataset):
    def __init__(self, load, size=10**7):
        self.load, self.size = load, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.load(index)


def download(_):
    time.sleep(0.004)  # DOWNLOAD
    return torch.randn(512)


def train_on(batches):
    _, step = trainer()
    for _, x in zip(steps(), batches):
        step(x)


def no_workers():
    train_on(DataLoader(Samples(download), 8, num_workers=4 * after))


def busy_workers():
    train_on(DataLoader(Samples(download), 16, num_workers=6 if after else 1))


def slow_transform():
    def blur(_):
        x = torch.randn(512)
        return x.cumsum(0) if after else torch.stack([x[: end + 1].sum() for end in range(512)])  # TRANSFORM

    train_on(DataLoader(Samples(blur), 16, num_workers=2))


def sampler():
    weights = [random.random() for _ in range(100_000)]

    def lightest():
        order = None
        while True:
            order = order if after and order else sorted(range(len(weights)), key=weights.__getitem__)  # SAMPLER
            yield order[:8]

    train_on(DataLoader(Samples(lambda _: torch.randn(512)), batch_sampler=lightest(), num_workers=1))


def receiving():
    loader = DataLoader(
        Samples(lambda _: torch.randn(512)), 64, num_workers=1, collate_fn=torch.stack if after else list
    )
    _, step = trainer()
    for _, rows in zip(steps(), loader):  # RECEIVE
        step(rows if after else torch.stack(rows))


def single_samples():
    data = TensorDataset(torch.randn(500_000, 16))
    whole = {"batch_size": None, "sampler": BatchSampler(RandomSampler(data, True, 10**9), 4096, True)}
    loader = DataLoader(data, **(whole if after else {"batch_size": 4096, "sampler": RandomSampler(data, True, 10**9)}))
    _, step = trainer(16)
    gc.freeze()
    for _, (x,) in zip(steps(), loader):  # INDEX
        step(x)


def short_epochs():
    loader = DataLoader(Samples(lambda _: torch.randn(512), 32), 16, num_workers=2, persistent_workers=after)
    train_on(x for _ in range(10**9) for x in loader)


def uneven_samples():
    def load(index):
        if index % 3200 == 0:
            time.sleep(0.15)  # OUTLIER
        return torch.zeros(512)

    train_on(DataLoader(Samples(load), 100, num_workers=3, prefetch_factor=16 if after else 1))


def gil():
    def tokenize():
        while True:
            sum(range(100_000))  # HOG

    _, step = trainer()
    step()
    (multiprocessing.Process if after else threading.Thread)(target=tokenize, daemon=True).start()
    for _ in steps():
        step()


def garbage():
    vocabulary = [[] for _ in range(300_000)]
    if after:
        gc.freeze()
    _, step = trainer()
    for _ in steps():
        step()
        gc.collect()  # COLLECT
    return vocabulary


def recompile():
    model = torch.compile(nn.Linear(64, 64), backend="aot_eager", dynamic=after)
    torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 10**6
    for index in steps():
        model(torch.randn(2 + index % 1000, 64))  # COMPILE


def checkpoint():
    model, step = trainer(1024, 16, layers=4)
    for index in steps():
        step()
        if index % (100 if after else 2) == 0:
            torch.save([model.state_dict(), *(torch.zeros(4 << 20) for _ in range(4))], "model.pt")  # SAVE


def evaluation():
    model, step = trainer()
    val_loader = DataLoader(TensorDataset(torch.randn(256 * 100, 512)), 256)
    for index in steps():
        step()
        if index % (1000 if after else 10) == 9:
            with torch.no_grad():
                for (x,) in val_loader:
                    model(x)  # VALIDATE


def stall():
    def upload():
        time.sleep(0.8)  # UPLOAD

    _, step = trainer()
    for index in steps():
        step()
        if index % 60 == 59:
            threading.Thread(target=upload).start() if after else upload()


def event_loop():
    def look_up():
        time.sleep(0.3)  # BLOCK

    async def refresh():
        while True:
            await asyncio.sleep(0.5)
            await asyncio.to_thread(look_up) if after else look_up()

    async def serve():
        refreshing = asyncio.create_task(refresh())
        for _ in steps():
            await asyncio.sleep(0.005)
        await refreshing

    asyncio.run(serve())


# These five run on the stand-in for CUDA.


def sync():
    model, step = trainer(device="cuda", layers=4)
    totals = []
    for _ in steps():
        step()
        for parameter in [*model.parameters()] * 8:
            norm = parameter.norm()
            totals.append(norm if after else norm.item())  # SYNC
        totals.clear()


def tiny_kernels():
    rows = torch.randn(2000, 64, device="cuda")
    for _ in steps():
        rows.mul(2).add(1) if after else [row.mul(2).add(1) for row in rows]  # TINY


def host_code():
    _, step = trainer(device="cuda")
    for _ in steps():
        step()
        score = sum(range(1000 if after else 3_000_000))  # HOST
    return score


def transfer():
    _, step = trainer(device="cuda")
    host = torch.randn(32768, 512)
    host = host.pin_memory() if after else host
    for _ in steps():
        step(host.to("cuda", non_blocking=True)[:256])  # COPY


def many_parameters():
    parameters = [nn.Parameter(torch.zeros(64, device="cuda")) for _ in range(1000)]
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    optimizer = torch.optim.AdamW(parameters, fused=after or None)
    for _ in steps():
        optimizer.step()  # OPTIMIZER


# These follow a framework's own setting.


def with_trainer(vocabulary, length, **settings):
    import transformers

    class Counter(transformers.TrainerCallback):
        count = steps()

        def on_step_end(self, *_, **__):
            next(self.count)

    config = transformers.GPT2Config(vocab_size=vocabulary, n_embd=128, n_layer=2, n_head=4)
    rows = [{"input_ids": [1] * length, "labels": [1] * length}] * 1000
    arguments = transformers.TrainingArguments(
        "output", max_steps=10**6, report_to=[], use_cpu=True, disable_tqdm=True, save_total_limit=1, **settings
    )
    model = transformers.GPT2LMHeadModel(config)
    transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:400], callbacks=[Counter()]).train()


def save_steps():
    with_trainer(30_000, 2, save_steps=500 if after else 1)


def eval_steps():
    with_trainer(1000, 32, eval_strategy="steps", eval_steps=500 if after else 5)


def with_lightning(every_n_train_steps, **settings):
    import lightning

    class Model(lightning.LightningModule):
        count = steps()

        def __init__(self):
            super().__init__()
            self.network, _ = trainer(1024, layers=4)

        def training_step(self, x, _):
            next(self.count)
            return self.network(x).square().mean()

        def validation_step(self, x, _):
            self.network(x)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    batches = DataLoader([torch.randn(16, 1024)] * 10**5, None)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(every_n_train_steps=every_n_train_steps)
    options = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "limit_val_batches": 100}
    lightning.Trainer(callbacks=[saver], **options, **settings).fit(Model(), batches, batches)


def every_n_train_steps():
    with_lightning(500 if after else 1)


def val_check_interval():
    with_lightning(10**6, val_check_interval=1000 if after else 10)


globals()[name]()
