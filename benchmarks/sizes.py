"""Time `augment render` on small and large jobs that it was not tuned to, beside JPEG encoding of the same samples.

python benchmarks/sizes.py SCAN BACKGROUNDS [--photos SCAN]
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import cv2
from speed import AUGMENT, timed

from kilopose.augment import ShardDataset


def job(name: str, out: Path, *arguments: object) -> None:
    _, seconds, memory = timed([AUGMENT, "render", *arguments, "--out", out, "--workers", 2], watch=True)
    data = ShardDataset(out)
    images = [data[index]["image"] for index in range(min(len(data), 100))]
    began = time.perf_counter()
    for image in images:
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])
    encoding = (time.perf_counter() - began) / len(images) * len(data) / 2
    print(f"| {name} | {len(data):,} | {seconds:.1f} | {encoding / seconds:.0%} | {memory:.0f} |", flush=True)
    shutil.rmtree(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path)
    parser.add_argument("backgrounds", type=Path)
    parser.add_argument("--photos", type=Path, help="a scan that has photos")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    seconds = min(timed([AUGMENT, "render", "--help"], watch=False)[1] for _ in range(5))
    print(f"--help: {seconds:.2f} s\n| Job | Samples | Seconds | Share that is JPEG encoding | MB |", file=sys.stderr)
    with tempfile.TemporaryDirectory() as name:
        folder, behind = Path(name), ("--backgrounds", options.backgrounds)
        out, usual = folder / "out", (options.scan, *behind)
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "compiled")
        job("The first run after an install", out, *usual, "--samples", 100)
        job("The same again", out, *usual, "--samples", 100)
        job("64 px", out, *usual, "--size", 64)
        job("1,024 px", out, *usual, "--size", 1024, "--swaps", 5)
        if options.photos:
            timed([AUGMENT, "render", options.photos, "--samples", 10, "--out", folder / "warm"], watch=False)
            job("A scan with photos", out, options.photos, *behind)
        for number in range(360):
            shutil.copytree(
                options.scan,
                folder / f"set/{number:03d}",
                copy_function=lambda a, b: Path(b).symlink_to(Path(a).resolve()),
            )
        job("360 scans of 4 views", out, folder / "set", *behind, "--max-views", 4, "--swaps", 2)


if __name__ == "__main__":
    main()
