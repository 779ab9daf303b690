"""Turn shards of sensor recordings into band powers with a multiprocessing.Pool."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import csv
import itertools
import multiprocessing

import numpy as np
from tqdm import tqdm


def read_shard(number):
    return np.random.default_rng(number).standard_normal((256, 8192), dtype=np.float32)


def transform(number):
    signal = read_shard(number)
    signal -= np.median(signal, axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(signal * np.hanning(signal.shape[1])))[:, 1:] ** 2
    return number, np.log(power.reshape(len(signal), 16, -1).mean((0, 2)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    with multiprocessing.Pool(args.jobs) as pool, open("bands.csv", "w", newline="") as file:
        writer = csv.writer(file)
        for day in itertools.count():
            shards = range(day * 500, (day + 1) * 500)
            for number, bands in tqdm(pool.imap(transform, shards), total=len(shards)):
                writer.writerow([number, *bands.round(4)])
                if number == 4:
                    print("\nready", flush=True)


if __name__ == "__main__":
    main()
