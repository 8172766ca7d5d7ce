"""The height pipeline on synthetic people, with and without the background swap.

    python benchmarks/height_synthetic.py BACKGROUNDS OUT

The first three commands are those of docs/height.md, and are timed. Then every other photo in BACKGROUNDS is used for
the swap, and new people stand before the rest, which no model has seen. Give it a new OUT to time it: steps resume.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

SMALL = ("--size", "64", "--freeze", "3", "--epochs", "3")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("backgrounds", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--workers", default="2")
    arguments = parser.parse_args()

    def height(*words: str) -> None:
        print("\n$ augment height", *words, flush=True)
        start, before = time.monotonic(), os.times()
        command = [sys.executable, "-m", "kilopose.cli", "height", *words, "--workers", arguments.workers]
        subprocess.run(command, cwd=arguments.out, check=True)
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        print(f"{time.monotonic() - start:.0f} s, {cpu:.0f} s of CPU", flush=True)

    for number, photo in enumerate(sorted(arguments.backgrounds.glob("*.jpg"))):
        (half := arguments.out / ("seen", "unseen")[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo, half / photo.name)
    height("synth", "--out", "people")
    height("train", "people", "--out", "model", *SMALL)
    height("evaluate", "model")

    height("synth", "--out", "others", "--people", "200", "--pictures", "2", "--seed", "1", "--backgrounds", "unseen")
    height("train", "people", "--out", "swapped", *SMALL, "--backgrounds", "seen")
    for model in ("model", "swapped"):
        height("evaluate", model, "--test", "others")


if __name__ == "__main__":
    main()
