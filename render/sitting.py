"""Many scans at once: scans.csv, which sets them up, and the check that one person's scans agree."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from kilopose.calib.arrays import Floats
from kilopose.calib.camera import folded
from kilopose.calib.errors import InputError
from kilopose.calib.transforms import degrees_between, nearest_rotation
from kilopose.render.sources import ScanSource, find_scans
from kilopose.render.tables import Row, read_table

_COLUMNS = ("subject", "reference_camera", "calibration", "chunk")
OUTLIER_DEGREES = 7.0  # three times what the paper measured for people told to face a camera


def gather_scans(paths: Iterable[Path]) -> list[ScanSource]:
    """`find_scans`, with what a scans.csv in or above each scan's folder says about it."""
    tables: dict[Path, dict[str, Row]] = {}
    sources = []
    for source in find_scans(paths):
        for folder in source.folders:
            if folder not in tables:
                tables[folder] = _read_scans_table(folder)
            keys = [_key(source.place), _key(source.mesh)]
            if row := next(filter(None, map(tables[folder].get, keys)), None):
                subject, camera, calibration, chunk = (row.cells[column] or None for column in _COLUMNS)
                path = _path(folder, calibration) if calibration else None
                source = replace(source, subject=subject, reference_camera=camera, calibration=path, chunk=chunk)
                break
        sources.append(source)
    return sources


def pose_outliers(subjects: Mapping[str, Sequence[tuple[str, Floats]]]) -> dict[str, float]:
    """The scans whose zero pose differs from that of the same subject's others, with the degrees.

    Each subject has a list of (scan, rotation from the head frame to the axes fitted to its face).
    """
    outliers: dict[str, float] = {}
    for scans in subjects.values():
        if len(scans) > 2:
            usual = nearest_rotation(np.median([rotation for _, rotation in scans], axis=0))
            outliers |= {name: degrees_between(rotation, usual) for name, rotation in scans}
    return {name: degrees for name, degrees in outliers.items() if degrees > OUTLIER_DEGREES}


def _path(folder: Path, cell: str) -> Path:
    return folder / PureWindowsPath(cell).as_posix()


def _key(path: Path) -> str:
    return folded(os.path.abspath(path))  # noqa: PTH100


def _read_scans_table(folder: Path) -> dict[str, Row]:
    """The rows by their scan's path. A row that fits no scan is an error, since its scan would go without it."""
    path = next((path for path in sorted(folder.iterdir()) if path.name.lower() == "scans.csv"), None)
    if path is None:
        return {}
    scans = {_key(name): source for source in find_scans([folder]) for name in (source.place, source.mesh)}
    rows, lines, faults = {}, defaultdict(list), []
    for row in read_table(path, ["scan"], _COLUMNS):
        key = _key(_path(folder, row.cells["scan"]))
        if key in scans:
            rows[key] = row
            lines[scans[key].name].append(row.line)
        else:
            faults.append(
                f'{path}, line {row.line}: there is no scan "{row.cells["scan"]}" in {folder}. Correct the row.'
            )
    faults += [
        f'{path}: lines {at[0]} and {at[1]} are both for "{name}". Keep one.' for name, at in lines.items() if at[1:]
    ]
    if rows and not any(row.cells[column] for row in rows.values() for column in _COLUMNS):
        faults.append(f"{path} says nothing about its scans. Name its other columns {', '.join(_COLUMNS)}.")
    if faults:
        raise InputError("\n".join(faults))
    return rows
