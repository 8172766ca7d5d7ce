"""A task's finished views, kept with a receipt so that a run that was broken off need not make them again."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from kilopose.augment.bank import RECORD
from kilopose.augment.scan_tasks import ScanResult, ScanTask, process
from kilopose.augment.stamps import files_of, stamp
from kilopose.render.storage import write_file

_RECEIPT = ".receipt"


def process_once(began: int, task: ScanTask) -> ScanResult:
    """`process`, unless its views are in place and no input has been touched. The run `began` at that file time."""
    if task.sprites is None:
        return process(task)
    receipt = task.sprites.with_suffix(_RECEIPT)
    with suppress(OSError, ValueError):
        stored = json.loads(receipt.read_bytes())
        files = list(map(Path, stored.pop("files")))
        if stored.pop("stamp") == _stamp(task, task.sprites, files)[0]:
            records = np.frombuffer(b64decode(stored.pop("records")), RECORD).reshape(len(stored["cameras"]), -1)
            face_from_head = np.array(stored.pop("face_from_head"))
            return ScanResult(records=records.copy(), face_from_head=face_from_head, files=files, **stored)
    result = process(task)
    digest, changed = _stamp(task, task.sprites, result.files)
    if changed <= began:  # or the views may show a file as it no longer is
        stored = vars(result) | {"stamp": digest, "records": b64encode(result.records.tobytes()).decode()}
        stored |= {"face_from_head": result.face_from_head.tolist(), "files": list(map(str, result.files))}
        write_file(receipt, json.dumps(stored).encode())
    return result


def take_over(broken_off: Path, folder: Path) -> None:
    """Move what the tasks of an earlier try finished to the folder of this one."""
    for receipt in broken_off.glob(f"*{_RECEIPT}"):
        with suppress(FileNotFoundError):  # views that had been joined are gone
            for path in (receipt.with_suffix(".scan"), receipt):
                path.replace(folder / path.name)


def _stamp(task: ScanTask, sprites: Path, files: list[Path]) -> tuple[str, int]:
    made, calibration = sprites.stat(), task.options.calibration or task.source.find_calibration()
    options = replace(task, threads=1, sprites=None), calibration, made.st_size, made.st_mtime_ns
    return stamp(options, [*files, *files_of(task.source)])
