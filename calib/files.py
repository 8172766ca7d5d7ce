"""Find calibration files, and read them whatever their format."""

from collections import Counter
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from kilopose.calib import agisoft
from kilopose.calib.camera import Rig
from kilopose.calib.errors import InputError, check_file_size, listing

MAX_CALIBRATION_BYTES = 256_000_000
MAX_CAMERAS = 20_000
MAX_IMAGE_PIXELS = 200_000_000


def load_rig(path: str | PathLike[str], *, chunk: str | None = None, scan: str | None = None) -> Rig:
    """Read a calibration file, or the one calibration in a folder.

    `chunk` is the label of the Agisoft chunk to read. Without it, a file of several chunks gives its active one,
    or, where several scans share the file, the one labelled like `scan`.
    """
    path = Path(path)
    if path.is_dir():
        found = find_calibration(path)
        if found is None:
            raise InputError(f"{path} holds no calibration. Export the cameras into it as Agisoft XML.")
        path = found
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the calibration's path.")
    check_file_size(path, MAX_CALIBRATION_BYTES, "Export the cameras alone, without markers and tie points.")
    return _checked(agisoft.read_agisoft(path, chunk, scan))


def find_calibration(folder: Path) -> Path | None:
    """The calibration that lies in `folder`, under any name."""
    found = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and is_calibration(path)]
    if len(found) > 1:
        raise InputError(
            f"{folder} holds several calibrations: {listing(path.name for path in found)}. "
            "Keep one there, or choose one with --calibration."
        )
    return found[0] if found else None


def is_calibration(path: Path) -> bool:
    """Whether `path` holds cameras, judged by its start. XML too damaged to tell counts, so that it is reported."""
    if path.suffix.lower() != ".xml" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            tags = (element.tag for _, element in ElementTree.iterparse(file, events=("start",)))
            root = next(tags)
            return root == "BlocksExchange" or (root in agisoft.ROOT_TAGS and "cameras" in tags)
    except (ParseError, ValueError, LookupError, OSError):
        return True


def _checked(rig: Rig) -> Rig:
    if not rig.cameras:
        reasons = listing(f"{count} {reason}" for reason, count in Counter(r for _, r in rig.skipped).items())
        raise InputError(
            f"{rig} has no aligned camera ({reasons or 'it lists none'}). Align the photos and export again."
        )
    if len(rig.cameras) > MAX_CAMERAS:
        raise InputError(f"{rig} has {len(rig.cameras):,} cameras, past the limit of {MAX_CAMERAS:,}. Export fewer.")
    for camera in rig.cameras:
        lens = camera.lens
        if min(lens.width, lens.height, lens.fx, lens.fy) <= 0:
            raise InputError(
                f'{rig}: the image size or focal length of camera "{camera.label}" is missing or not positive. '
                "Calibrate it and export again."
            )
        if lens.width * lens.height > MAX_IMAGE_PIXELS:
            raise InputError(
                f'{rig}: camera "{camera.label}" has {lens.width} x {lens.height} pixels, past the limit of '
                f"{MAX_IMAGE_PIXELS // 10**6} MP. Calibrate with smaller photos."
            )
    return rig
