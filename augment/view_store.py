"""Where a run keeps its views, so that a later try or another share need not make them again."""

import hashlib
import json
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from kilopose.augment.banking import Banked, build_bank
from kilopose.augment.job import Job
from kilopose.augment.kept_views import take_over
from kilopose.augment.manifest import MANIFEST, UNFINISHED, Manifest, parse_manifest
from kilopose.augment.stamps import files_of, stamp
from kilopose.augment.survey import Survey
from kilopose.calib.errors import InputError
from kilopose.render.progress import Progress
from kilopose.render.sources import walk
from kilopose.render.storage import write_file
from kilopose.render.workers import Workers, WorkersLost

_STAMP = "stamp.json"


class ViewStore:
    """Each try makes its bank in a folder of a new name, which a task left over from an earlier one cannot reach."""

    def __init__(self, job: Job, surveyed: Survey) -> None:
        self._job, self._surveyed = job, surveyed
        self.root = job.out.absolute() / UNFINISHED / "views"
        if job.scratch:  # named after the run, so that a later try finds what a killed one left
            name = hashlib.sha256(repr((job.out.resolve(), job.part)).encode()).hexdigest()[:16]
            self.root = job.scratch.absolute() / f"kilopose-{name}"

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._job.scratch:
                shutil.rmtree(self.root, ignore_errors=True)

    def find(self) -> tuple[Path, Manifest] | None:
        """A whole bank, if no option has changed and no input has been touched since it was made."""
        for path in self.root.glob(f"*/{_STAMP}"):
            with suppress(OSError, ValueError):
                stored = json.loads(path.read_bytes())
                if stored["stamp"] == self._stamp(map(Path, stored["files"]))[0]:
                    return path.parent, parse_manifest(path.parent / MANIFEST)
        return None

    def make(self, workers: Workers, progress: Progress) -> tuple[Path, Manifest]:
        broken_off = [path for path in self.root.glob("*") if not (path / MANIFEST).exists()]
        folder = self.root / secrets.token_hex(8)
        folder.mkdir(parents=True)
        began = folder.stat().st_ctime_ns
        for earlier in broken_off:
            take_over(earlier, folder)
            shutil.rmtree(earlier, ignore_errors=True)
        try:
            banked = build_bank(self._job, self._surveyed, folder, workers, progress, began)
        except (InputError, OSError) as error:
            if not isinstance(error, WorkersLost):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        write_file(folder / MANIFEST, banked.manifest.as_json())
        named = self._named(banked)
        digest, changed = self._stamp(named)
        if changed <= began:  # or the views may show a file as it no longer is
            write_file(folder / _STAMP, json.dumps({"files": list(map(str, named)), "stamp": digest}).encode())
        return folder, banked.manifest

    def keep_only(self, folder: Path) -> None:
        for other in self.root.iterdir():
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)

    def _named(self, banked: Banked) -> list[Path]:
        """The files that the scans turned out to need, and whatever might mend a scan that was skipped."""
        skipped = set(banked.manifest.skipped_scans)
        tops = {task.source.mesh.parent for task in self._surveyed.tasks if task.source.name in skipped}
        return banked.files + [inner / name for top in tops for inner, names in walk(top) for name in ("", *names)]

    def _stamp(self, named: Iterable[Path]) -> tuple[str, int]:
        job, surveyed = self._job, self._surveyed
        files = {*named, *(seen.calibration for seen in surveyed.glances if seen.calibration)}
        files.update(*(files_of(task.source) for task in surveyed.tasks))
        if surveyed.pool.folder:
            files |= {surveyed.pool.folder / name for name in surveyed.pool.candidates[: 2 * surveyed.pool.count]}
        tasks = [replace(task, threads=1) for task in surveyed.tasks]
        return stamp((job.format, job.skip_bad, tasks, surveyed.faults), files)
