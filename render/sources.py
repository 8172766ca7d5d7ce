"""Find scans on disk, and the files that belong to each."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kilopose.calib.camera import folded
from kilopose.calib.errors import InputError, listing
from kilopose.calib.files import find_calibration

MESH_SUFFIXES = (".obj", ".ply", ".glb", ".gltf")
_POINT_CLOUDS = {"sparse_pc.ply", "points3d.ply", "fused.ply"}  # nerfstudio and COLMAP leave these beside the mesh
_NOT_SEARCHED = {"__macosx", "__pycache__", "node_modules", "site-packages"}


@dataclass(frozen=True)
class ScanSource:
    """Where one scan's files are. Nothing has been read yet."""

    name: str
    mesh: Path
    keypoints: Path  # may not exist yet
    folders: tuple[Path, ...]  # where its calibration may be, nearest first
    photos: Path | None = None
    masks: Path | None = None
    rivals: tuple[Path, ...] = ()  # other meshes that the same keypoints.json may be meant for
    # What scans.csv says, in place of the scan's own files:
    subject: str | None = None
    reference_camera: str | None = None
    calibration: Path | None = None
    chunk: str | None = None

    @property
    def place(self) -> Path:
        """The scan's folder; for a lone mesh, its path without the extension."""
        lone = self.keypoints.name.lower() != "keypoints.json"
        return Path(os.path.abspath(self.mesh.with_suffix("") if lone else self.mesh.parent))  # noqa: PTH100

    def find_calibration(self) -> Path | None:
        return self.calibration or next(filter(None, map(find_calibration, self.folders)), None)

    def check_mesh_is_clear(self) -> None:
        if self.rivals:
            raise InputError(
                f"{self.mesh.parent} holds several meshes for one keypoints.json: "
                f"{listing(path.name for path in (self.mesh, *self.rivals))}. Pass the right one as the scan."
            )


def find_scans(paths: Iterable[Path]) -> list[ScanSource]:
    """The scans that `paths` are or hold at any depth, each once and with a name of its own."""
    found: dict[Path, ScanSource] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Pass a scan's folder, a mesh, or a folder of scans.")
        sources = list(_search(path)) if path.is_dir() else _in_folder(path.parent, path.parent, path)
        if not sources:
            raise InputError(f"{path} holds no mesh ({listing(MESH_SUFFIXES)}). Export the scan's mesh into it.")
        for source in sources:
            found.setdefault(source.mesh.parent.resolve() / source.mesh.name, source)
    return _named_apart(list(found.values()))


def holds_scan_files(folder: Path) -> bool:
    """Whether there is a mesh or a calibration in `folder`, at any depth."""
    return any(any(map(_is_mesh, files)) or find_calibration(inner) for inner, files in walk(folder))


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under `root` with its files' names, in order. Links are followed once; hidden names are not."""
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = sorted(f for f in folders if real not in seen and f[0] != "." and f.lower() not in _NOT_SEARCHED)
        if real not in seen:
            seen.add(real)
            yield Path(folder), sorted(name for name in files if name[0] != ".")


def printable(path: Path) -> str:
    """A path as text that JSON can hold, whatever bytes its name is stored in."""
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def _is_mesh(name: str) -> bool:
    return name.lower().endswith(MESH_SUFFIXES) and name[0] != "." and name.lower() not in _POINT_CLOUDS


def _search(root: Path) -> Iterator[ScanSource]:
    for folder, files in walk(root):
        if any(map(_is_mesh, files)):
            yield from _in_folder(folder, root)


def _in_folder(folder: Path, root: Path, only: Path | None = None) -> list[ScanSource]:
    entries = {folded(path.name): path for path in sorted(folder.iterdir())}
    meshes = [path for path in sorted(folder.iterdir()) if _is_mesh(path.name) and not path.is_dir()]
    if only is not None and only not in meshes:
        raise InputError(f"{only} is not a mesh ({listing(MESH_SUFFIXES)}). Pass the scan's folder or its mesh.")
    inner = folder.relative_to(root)
    above = [root / parent for parent in inner.parents] or [Path(os.path.normpath(folder / ".."))]
    photos, masks = (path if (path := entries.get(name)) and path.is_dir() else None for name in ("photos", "masks"))
    own = {mesh: entries.get(folded(f"{mesh.stem}.keypoints.json")) for mesh in meshes}
    rest = [mesh for mesh in meshes if own[mesh] is None]
    shared = entries.get("keypoints.json") or (folder / "keypoints.json" if len(meshes) == 1 else None)
    sources = []
    for mesh in [only] if only else meshes:
        keypoints = own[mesh] or shared or folder / f"{mesh.stem}.keypoints.json"
        rivals = tuple(other for other in rest if other != mesh) if keypoints == shared and not only else ()
        if rivals and mesh != rest[0]:
            continue
        # A lone mesh does not inherit: a calibration one folder up is more likely another scan's than its own.
        folders = (folder, *above) if keypoints == shared else (folder,)
        source = ScanSource("", mesh, keypoints, folders, photos, masks, rivals)
        name = inner if keypoints == shared else inner / mesh.stem
        sources.append(replace(source, name=printable(name if name.parts else Path(source.place.name))))
    return sources


def _named_apart(sources: Sequence[ScanSource]) -> list[ScanSource]:
    """Where names clash, they take in more of their paths."""
    for paths in ([source.place for source in sources], [source.place / source.mesh.name for source in sources]):
        uses = Counter(source.name for source in sources)
        if clashing := [source.place.parent for source in sources if uses[source.name] > 1]:
            base = os.path.commonpath(clashing)
            sources = [
                replace(source, name=printable(path.relative_to(base))) if uses[source.name] > 1 else source
                for source, path in zip(sources, paths, strict=True)
            ]
    return list(sources)
