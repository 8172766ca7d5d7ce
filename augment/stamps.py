"""Tell cheaply whether the inputs of stored views have been touched since."""

import hashlib
import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cv2

from kilopose.render.sources import ScanSource, walk

_version = cache(version)
_LIBRARIES = ("kilopose", "isal", "numpy", "numba", "pillow", "simplejpeg")


def environment() -> dict[str, str]:
    """What, beside the inputs and the renderer, decides the bytes."""
    return {name: _version(name) for name in _LIBRARIES} | {"opencv": cv2.__version__, "cpu": platform.machine()}


def files_of(source: ScanSource) -> set[Path]:
    """Those that are or could become inputs of a scan, besides its calibration and what its mesh names."""
    tops = filter(None, (source.photos, source.masks))
    return {
        source.mesh,
        source.keypoints,
        *(inner / name for top in tops for inner, names in walk(top) for name in names),
    }


def stamp(options: object, files: Iterable[Path]) -> tuple[str, int]:
    """A hash of the options and of the files' sizes and times; and when a file last changed, in nanoseconds."""
    stats = ((path, path.stat()) for path in sorted(set(files)) if path.exists())
    states = [(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
    digest = hashlib.sha256(ascii((options, environment(), states)).encode()).hexdigest()
    return digest, max((changed for *_, changed in states), default=0)
