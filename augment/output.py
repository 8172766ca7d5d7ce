"""The output folder: what in it is ours, who else is at work in it, and how a run begins and ends there."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kilopose.augment import bank
from kilopose.augment.job import Job
from kilopose.augment.manifest import BANK, MANIFEST, PREVIEW, SHARD_NAME, UNFINISHED, Manifest, parse_manifest
from kilopose.augment.recipe import recipe_from_json
from kilopose.calib.errors import InputError, listing
from kilopose.render.storage import write_file

LITTER = {".ds_store", "thumbs.db", "desktop.ini", "lost+found"}
_GATE, _RECEIPTS, _WHOLE = "gate.lock", "receipts", "run.lock"
_WORK_FILES = re.compile(rf"{MANIFEST}|{_RECEIPTS}|views|gate\.lock|run(-\d+-\d+)?\.lock|\.{MANIFEST}\.\w+\.part")


class OutputFolder:
    """While a run is unfinished, `unfinished/` holds its manifest, locks, receipts and drafts."""

    def __init__(self, job: Job) -> None:
        self._job, self.path = job, job.out
        self.work = job.out / UNFINISHED
        self.receipts = self.work / _RECEIPTS
        self._lock = FileLock(self.work / ("run-{}-{}.lock".format(*job.part) if job.part else _WHOLE))

    def earlier(self) -> Manifest | None:
        """The run that the folder holds, finished or not."""
        for path in (self.work / MANIFEST, self.path / MANIFEST):
            with suppress(InputError):
                return parse_manifest(path)
        return None

    def owned(self) -> list[Path]:
        """The files that the earlier run wrote, with the manifest last."""
        earlier = self.earlier()
        if earlier is None:
            return []
        names = [shard.name for shard in earlier.shards]
        names += [f"{BANK}/{name}" for name in bank.FILES if earlier.format == "bank"]
        return [path for name in (*names, PREVIEW, MANIFEST) if (path := self.path / name).is_file()]

    def check(self) -> None:
        """Refuse a folder in which this run could destroy something, or be mistaken for something else."""
        job = self._job
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Pass a new or empty folder as --out.")
        present = sorted(self.path.iterdir())  # listed first: what a live run adds later is in its manifest already
        earlier, owned = self.earlier(), set(self.owned())
        ours = owned | {path.parent for path in owned}
        with suppress(OSError):
            if all(_WORK_FILES.fullmatch(path.name) for path in self.work.iterdir()):
                ours.add(self.work)
        foreign = [p.name for p in present if p not in ours and p.name.lower() not in LITTER and p.exists()]
        reserved = (MANIFEST, PREVIEW, UNFINISHED, *([BANK] if job.format == "bank" else []))
        if in_the_way := [name for name in foreign if name in reserved or SHARD_NAME.fullmatch(name)]:
            raise InputError(
                f"{self.path} holds {listing(in_the_way)}, which no run recorded there wrote. "
                "Move that away, or pass another folder as --out."
            )
        if foreign and not (job.overwrite or earlier):
            raise InputError(
                f"{self.path} holds other files: {listing(foreign)}. Pass a new or empty folder as --out, "
                "or --overwrite to write beside them."
            )
        if earlier and not job.overwrite:
            before = vars(recipe_from_json(earlier.recipe))
            changed = [key for key, now in vars(job.recipe).items() if before[key] != now]
            if changed := changed + ["format"] * (earlier.format != job.format):
                raise self._another_run(f"other options ({listing(changed)})")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for this run. If the run ends before it `begin`s, the folder is left as it was."""
        created = [path for path in (self.path, *self.path.parents) if not path.exists()]
        with self.gate():
            name = Path(self._lock.lock_file).name
            shares = name.rpartition("-")[2]
            if any(other == name or other.rpartition("-")[2] != shares for other in self._others()):
                raise InputError(f"Another run is writing to {self.path}. Wait for it, or pass another --out.")
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()
            with suppress(OSError):
                if self.work.exists() and not (self.work / MANIFEST).exists() and not self._others():
                    shutil.rmtree(self.work)
                    for path in created:
                        path.rmdir()

    @contextmanager
    def gate(self) -> Iterator[None]:
        """One run at a time passes here."""
        self.work.mkdir(parents=True, exist_ok=True)
        with FileLock(self.work / _GATE):
            yield

    def begin(self, manifest: Manifest) -> Manifest | None:
        """Within `gate`: clear out any other run and mark this one as unfinished. Returns its earlier try."""
        earlier = self.earlier()
        if earlier and (earlier.fingerprint, earlier.format) != (manifest.fingerprint, manifest.format):
            if not self._job.overwrite:
                same = earlier.environment == manifest.environment
                raise self._another_run("other scans or backgrounds" if same else "other versions or another renderer")
            if self._others():
                raise InputError(f"Another run is writing to {self.path}, from other inputs. Wait for it to end.")
            for path in self.owned():
                path.unlink()
            with suppress(OSError):
                (self.path / BANK).rmdir()
            shutil.rmtree(self.receipts, ignore_errors=True)
            earlier = None
        self.receipts.mkdir(exist_ok=True)
        if not self._others():
            for draft in self.receipts.glob(".*.part"):
                draft.unlink()
        write_file(self.work / MANIFEST, manifest.as_json())
        return earlier

    def leave(self) -> bool:
        """Within `gate`: give up the claim. Returns whether this was the last run at work."""
        self._lock.release()
        return not self._others()

    def finish(self, manifest: Manifest) -> None:
        write_file(self.path / MANIFEST, manifest.as_json(), self.receipts)
        (self.work / MANIFEST).unlink()
        shutil.rmtree(self.work, ignore_errors=True)

    def alone(self) -> bool:
        return not self._others()

    def _others(self) -> list[str]:
        """The locks that other runs hold."""
        held = []
        for path in self.work.glob("run*.lock"):
            if not (self._lock.is_locked and path.name == Path(self._lock.lock_file).name):
                try:
                    with FileLock(path, timeout=0):
                        pass
                except Timeout:
                    held.append(path.name)
        return held

    def _another_run(self, difference: str) -> InputError:
        return InputError(
            f"{self.path} holds a run with {difference}. Pass another --out, or --overwrite to replace it."
        )
