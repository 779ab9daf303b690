"""Train a keyword spotter on log spectra of clips that are resampled from 44.1 kHz to 16 kHz."""

import itertools

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Resample:
    def __init__(self, source, target, width=256):
        self.up, self.down = target // 100, source // 100
        offsets = np.arange(-width, width + self.down)[None] - np.arange(self.up)[:, None] * self.down / self.up
        self.kernel = np.sinc(offsets * self.up / self.down) * np.i0(14 * np.sqrt(np.maximum(1 - (offsets / width) ** 2, 0))) / np.i0(14)  # fmt: skip  # FILTER
        self.kernel = torch.from_numpy(self.kernel).float()

    def __call__(self, wave):
        return (wave.unfold(0, self.kernel.shape[1], self.down) @ self.kernel.T).flatten()


class Commands(Dataset):
    def __init__(self):
        self.clips = torch.randn(64, 44100)
        self.window = torch.hann_window(254)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        wave = Resample(44100, 16000)(self.clips[index % 64])
        return torch.stft(wave, 254, 160, window=self.window, return_complex=True).abs().log1p(), index % 12


def main():
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Conv1d(128, 128, 5),
        nn.ReLU(),
        nn.Conv1d(128, 128, 5),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(128, 12),
    )
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(Commands(), batch_size=8, shuffle=True, num_workers=1)
    for epoch in itertools.count():
        for step, (spectra, labels) in enumerate(loader):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(spectra), labels).backward()
            optimizer.step()
            if (epoch, step) == (0, 3):
                print("ready", flush=True)


if __name__ == "__main__":
    main()
