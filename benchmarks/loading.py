"""Samples a second on one core: LiveDataset and ShardDataset, beside webdataset decoding the same samples.

python benchmarks/loading.py SCAN BACKGROUNDS [--size 256] [--swaps 50]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import webdataset

from kilopose.augment import LiveDataset, ShardDataset

COUNT = 4000


def per_second(items: Iterable[object], count: int = COUNT) -> float:
    began = time.perf_counter()
    return sum(1 for _ in islice(items, count)) / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan")
    parser.add_argument("backgrounds")
    parser.add_argument("--size", default="256")
    parser.add_argument("--swaps", default="50")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [Path(sys.executable).with_name("augment"), "render", options.scan, "--size", options.size]
        for form in ("shards", "bank"):
            rest = ["--backgrounds", options.backgrounds, "--swaps", options.swaps, "--format", form]
            subprocess.run([*command, *rest, "--out", folder / form], check=True, stdout=subprocess.DEVNULL)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        tars = sorted((folder / "shards").glob("*.tar"))
        live, stored = LiveDataset(folder / "bank"), ShardDataset(folder / "shards")
        live[0], stored[0]
        rounds = []
        for seed in range(3):
            shuffled = np.random.default_rng(seed).permutation(len(live)).tolist()
            streamed = webdataset.WebDataset(list(map(str, tars)), shardshuffle=False).decode("rgb8")
            rounds.append(
                [per_second(each) for each in (streamed, *(map(d.__getitem__, shuffled) for d in (stored, live)))]
            )
        rates = [median(column) for column in zip(*rounds, strict=True)]
        for reader, rate in zip(("webdataset", "ShardDataset", "LiveDataset"), rates, strict=True):
            print(f"{reader}: {rate:,.0f} samples a second, {rate / rates[0]:.1f} times webdataset")
        views = sum((folder / "bank/bank" / name).stat().st_size for name in ("sprites.bin", "views.npy"))
        print(f"The views take {views / sum(path.stat().st_size for path in tars):.1%} of the shards' disk")


if __name__ == "__main__":
    main()
