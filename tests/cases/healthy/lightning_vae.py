"""A Lightning VAE with the default progress bar, CSV logging, validation and checkpoints."""

import lightning as L
import torch
import torch.nn.functional as F
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Digits(Dataset):
    """Indexed by batch."""

    def __init__(self, batches):
        self.pixels, self.batches = torch.rand(8192, 784), batches

    def __len__(self):
        return self.batches

    def __getitem__(self, index):
        return self.pixels[torch.randint(len(self.pixels), (1024,))]


class VAE(L.LightningModule):
    def __init__(self, hidden=512, latent=32):
        super().__init__()
        self.save_hyperparameters()
        self.encoder = nn.Sequential(nn.Linear(784, hidden), nn.GELU(), nn.Linear(hidden, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, hidden), nn.GELU(), nn.Linear(hidden, 784))

    def elbo(self, x):
        mean, log_var = self.encoder(x).chunk(2, 1)
        logits = self.decoder(mean + torch.randn_like(mean) * (log_var / 2).exp())
        divergence = 0.5 * (mean.square() + log_var.exp() - log_var - 1).sum()
        return (F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + divergence) / len(x)

    def training_step(self, x, index):
        loss = self.elbo(x)
        self.log("train_loss", loss, prog_bar=True)
        if self.global_step == 6:
            print("\nready", flush=True)
        return loss

    def validation_step(self, x, index):
        self.log("val_loss", self.elbo(x))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-3)


if __name__ == "__main__":
    torch.set_num_threads(1)
    trainer = L.Trainer(
        accelerator="cpu", max_epochs=-1, logger=CSVLogger("logs"), log_every_n_steps=20, enable_model_summary=False
    )
    trainer.fit(VAE(), DataLoader(Digits(80), batch_size=None), DataLoader(Digits(3), batch_size=None))
