"""CPU time and peak memory of verify, report and export, on two sets of different lengths.

python benchmarks/checking.py [SMALL LARGE]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kilopose.samples import BUST

FORMATS = ("folder", "coco", "300wlp", "parquet")


def measure(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak MB of one command, in one process."""
    command = [sys.executable, "-m", "kilopose.cli", *map(str, arguments), "--workers", "1"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(small: int = 4000, large: int = 40_500) -> None:
    results: dict[str, list[tuple[float, float]]] = {}
    for samples in (small, large):
        with tempfile.TemporaryDirectory() as scratch:
            shards, exported = Path(scratch, "shards"), Path(scratch, "exported")
            measure("render", BUST, "--samples", samples, "--out", shards)
            for name in ("verify", "report"):
                results.setdefault(name, []).append(measure(name, shards))
            for name in FORMATS:
                results.setdefault(name, []).append(measure("export", shards, "--to", name, "--out", exported))
                shutil.rmtree(exported)
    print(f"| Command | Samples a CPU second | Peak MB at {small:,} | At {large:,} |\n|---|---|---|---|")
    for name, ((_, least), (seconds, most)) in results.items():
        print(f"| {name} | {large / seconds:,.0f} | {least:.0f} | {most:.0f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
