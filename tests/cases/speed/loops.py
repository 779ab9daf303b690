"""Loops with stalls, checkpoints or evaluation, and healthy ones that look alike. Usage: NAME"""

import asyncio
import queue
import random
import sys
import threading
import time


def forever(ready_at=3):
    for index in range(10**9):
        if index == ready_at:
            print("ready", flush=True)
        yield index


def after_seconds(seconds):
    """A function that is true once, so long after its first call."""
    due = []

    def is_due():
        due[:] = due or [time.monotonic() + seconds]
        if time.monotonic() < due[0]:
            return False
        due[0] = float("inf")
        return True

    return is_due


def parse(size):
    words = [str(random.random()) for _ in range(size)]
    words.sort()
    return {word: len(word) for word in words}


def model_and_optimizer(width):
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(*[part for _ in range(3) for part in (torch.nn.Linear(width, width), torch.nn.GELU())])
    return torch, model, torch.optim.SGD(model.parameters(), 0.01)


def rare_computation():
    def rebuild_index():
        began = time.monotonic()
        while time.monotonic() < began + 1.3:
            sorted(range(300_000), key=lambda number: -number)  # REBUILD

    is_due = after_seconds(1.5)
    for _ in forever():
        parse(5000)
        if is_due():
            rebuild_index()


def lull():
    requests = queue.Queue()

    def produce():
        is_due = after_seconds(1.5)
        while True:
            requests.put(3000)
            time.sleep(1.5 if is_due() else 0.01)

    threading.Thread(target=produce, daemon=True).start()
    for _ in forever():
        parse(requests.get())


def poller():
    for _ in forever(1):
        for _ in range(40):
            parse(5000)
        time.sleep(0.7)


def two_stages():
    for _ in forever(1):
        for _ in range(100):
            parse(5000)
        sorted(random.random() for _ in range(1_000_000))


def long_steps():
    torch, model, optimizer = model_and_optimizer(1024)
    x = torch.randn(2048, 1024)
    for _ in forever(1):
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def slow_sample():
    torch, model, optimizer = model_and_optimizer(512)
    is_due = after_seconds(1.5)

    class Files(torch.utils.data.IterableDataset):
        def __iter__(self):
            while True:
                if is_due():
                    time.sleep(1.5)  # READ
                yield torch.randn(256, 512)

    for _, x in zip(forever(), torch.utils.data.DataLoader(Files(), batch_size=None, num_workers=1)):
        model(x).square().mean().backward()
        optimizer.step()


def epochs():
    torch, model, optimizer = model_and_optimizer(512)
    x = torch.randn(256, 512)

    def train_one_epoch():
        for _ in range(60):
            model(x).square().mean().backward()
            optimizer.step()

    @torch.no_grad()
    def validate():
        return sum(model(x).mean().item() for _ in range(15))

    for _ in forever(1):
        train_one_epoch()
        validate()
        torch.save(model.state_dict(), "model.pt")


def accelerate():
    from accelerate import Accelerator

    torch, model, optimizer = model_and_optimizer(2048)
    accelerator = Accelerator(cpu=True)
    model, optimizer = accelerator.prepare(model, optimizer)
    for _ in forever():
        accelerator.backward(model(torch.randn(8, 2048)).square().mean())
        optimizer.step()
        accelerator.save_state("state")  # SAVE_STATE


def lightning(validates):
    import lightning

    torch, network, _ = model_and_optimizer(512 if validates else 2048)
    steps = forever()

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network

        def training_step(self, x, _):
            next(steps)
            return self.network(x).square().mean()

        def validation_step(self, x, _):
            self.log("loss", self.network(x).square().mean())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def batches(count):
        return torch.utils.data.DataLoader([torch.randn((256, 512) if validates else (8, 2048))] * count, None)

    saver = lightning.pytorch.callbacks.ModelCheckpoint(every_n_train_steps=10**6 if validates else 1)
    options = {"val_check_interval": 10} if validates else {"limit_val_batches": 0}
    lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False, callbacks=[saver], **options).fit(
        Model(), batches(10**5), batches(100)
    )


def event_loop(run, blocks):
    async def handle(number):
        parse(500)
        if blocks and number % 100 == 50:
            time.sleep(0.3)  # BLOCK
        await asyncio.to_thread(time.sleep, 0.3 if number % 100 == 50 else 0)

    async def serve():
        handlers = set()
        for number in forever():
            handlers.add(handler := asyncio.create_task(handle(number)))
            handler.add_done_callback(handlers.discard)
            await asyncio.sleep(0.01)

    run(serve())


def blocked_uvloop():
    import uvloop

    event_loop(uvloop.run, blocks=True)


{
    "lightning_checkpoint": lambda: lightning(validates=False),
    "lightning_evaluation": lambda: lightning(validates=True),
    "free_event_loop": lambda: event_loop(asyncio.run, blocks=False),
    **globals(),
}[sys.argv[1]]()
