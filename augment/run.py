"""The main job, from scans to a finished output folder."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kilopose.augment import bank
from kilopose.augment.banking import build_bank, environment
from kilopose.augment.job import Job
from kilopose.augment.manifest import BANK, MANIFEST, PREVIEW, Manifest, Shard, parse_manifest
from kilopose.augment.output import OutputFolder
from kilopose.augment.preview import preview_jpeg
from kilopose.augment.shards import ShardRange, ShardWriter, open_sampler, shard_ranges, tar_members
from kilopose.augment.sprites import pack
from kilopose.augment.survey import BUILT_IN_NOTE, Survey, check_disk, estimate_bank_bytes, estimate_shard_bytes, survey
from kilopose.calib.errors import InputError
from kilopose.render.progress import Progress
from kilopose.render.sources import walk
from kilopose.render.storage import sha256_of, write_file, writing
from kilopose.render.workers import Workers, local_workers

_STAMP = "stamp.json"
_TRIAL_SAMPLES = 24
_SURE_SHARE = 0.4  # of an estimate: what even plain backgrounds need


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest
    bytes: int  # of the shards or the bank; for a dry run, an estimate
    scratch_bytes: int = 0  # what a dry run expects to need besides, until the end
    shards: int = 0
    kept: int = 0  # shards that an earlier run had finished
    missing: int | None = None  # for a share that leaves the run unfinished: the shards still to come


def dry_run(job: Job, progress: Progress) -> Outcome:
    """Check everything that a run would, and write nothing."""
    with _workers(job) as workers:
        surveyed = survey(job, workers, progress)
        folder = OutputFolder(job)
        folder.check()
        manifest = build_bank(job, surveyed, None, workers, progress).manifest
    _tell(manifest, progress)
    views = estimate_bank_bytes(job.recipe, manifest.views, surveyed.pool)
    if job.format == "bank":
        return Outcome(manifest, views)
    return Outcome(manifest, estimate_shard_bytes(job.recipe, manifest.samples), views, len(_ranges(manifest)))


def run(job: Job, progress: Progress) -> Outcome:
    with _workers(job) as workers:
        surveyed = survey(job, workers, progress)
        folder = OutputFolder(job)
        folder.check()
        reclaimed = sum(path.stat().st_size for path in (*folder.owned(), *folder.work.glob("views/*")))
        share = 1 / job.part[1] if job.part else 1
        shard_bytes = estimate_shard_bytes(job.recipe, surveyed.samples) * share * (job.format == "shards")
        check_disk(job.out, shard_bytes, reclaimed, slack=_SURE_SHARE)
        bank_bytes = estimate_bank_bytes(job.recipe, surveyed.views, surveyed.pool)
        check_disk(job.scratch or job.out, bank_bytes, reclaimed, slack=_SURE_SHARE)
        with folder.claimed(), _bank_folder(job, folder) as views:
            if job.scratch:  # this run's own, so it holds up no other
                manifest = _fill(job, surveyed, views, workers, progress)
            with folder.gate():
                if not job.scratch:
                    manifest = _reuse_or_fill(job, surveyed, folder, views, workers, progress)
                _tell(manifest, progress)
                writer = ShardWriter(
                    views.absolute(), manifest.fingerprint, job.out.absolute(), folder.receipts.absolute()
                )
                ranges = _ranges(manifest)
                trial = min(_TRIAL_SAMPLES, manifest.splits["train"]["samples"])
                sampler = open_sampler(writer.bank, manifest.fingerprint, "train")
                if ranges:
                    needed = share * manifest.samples * len(tar_members(sampler, 0, trial)) / trial
                    check_disk(job.out, needed, sum(path.stat().st_size for path in folder.owned()))
                planned = [Shard(each.name, each.split, each.stop - each.start, 0, "") for each in ranges]
                if earlier := folder.begin(replace(manifest, shards=planned)):
                    for listed in earlier.shards:
                        if listed.sha256:  # from a finished manifest
                            writer.record(listed)
            mine = ranges[job.part[0] :: job.part[1]] if job.part else ranges
            kept = _write_shards(writer, mine, workers, progress)
            with folder.gate():
                shards = [shard for each in ranges if (shard := writer.finished(each))]
                size = sum(shard.bytes for shard in shards)
                if not folder.leave() or len(shards) < len(ranges):
                    return Outcome(manifest, size, 0, len(mine), kept, len(ranges) - len(shards))
                write_file(job.out / PREVIEW, preview_jpeg(sampler), folder.receipts)
                manifest = replace(manifest, shards=shards)
                if job.format == "bank":
                    manifest = replace(manifest, bank=_keep_bank(views, folder))
                    size = sum((job.out / BANK / name).stat().st_size for name in bank.FILES)
                folder.finish(manifest)
                return Outcome(manifest, size, 0, len(shards), kept)


@contextmanager
def _workers(job: Job) -> Iterator[Workers]:
    pack(np.zeros((1, 1, 4), np.uint8))  # start Numba once, before workers are forked
    with local_workers(job.workers, fork=job.renderer == "cpu") as workers:
        yield workers


@contextmanager
def _bank_folder(job: Job, folder: OutputFolder) -> Iterator[Path]:
    views = folder.work / "views"
    if job.scratch:  # named after the run, so that a later try clears up after a killed one
        name = hashlib.sha256(repr((job.out.resolve(), job.part)).encode()).hexdigest()[:16]
        views = job.scratch / f"kilopose-{name}"
    try:
        yield views
    finally:
        open_sampler.cache_clear()
        if job.scratch:
            shutil.rmtree(views, ignore_errors=True)


def _fill(job: Job, surveyed: Survey, views: Path, workers: Workers, progress: Progress) -> Manifest:
    shutil.rmtree(views, ignore_errors=True)
    views.mkdir(parents=True)
    banked = build_bank(job, surveyed, views.absolute(), workers, progress)
    write_file(views / MANIFEST, banked.manifest.as_json())
    stamp = {"files": list(map(str, banked.files)), "stamp": _stamp(job, surveyed, banked.files)}
    write_file(views / _STAMP, json.dumps(stamp).encode())
    return banked.manifest


def _reuse_or_fill(
    job: Job, surveyed: Survey, folder: OutputFolder, views: Path, workers: Workers, progress: Progress
) -> Manifest:
    """Views that a broken-off run or another share made are used again if no input has been touched since."""
    with suppress(OSError, ValueError, InputError):
        stored = json.loads((views / _STAMP).read_bytes())
        if stored["stamp"] == _stamp(job, surveyed, map(Path, stored["files"])):
            return parse_manifest(views / MANIFEST)
    if (views / _STAMP).exists() and not folder.alone():
        raise InputError(f"Another run is writing to {job.out}, from other inputs or options. Wait for it to end.")
    return _fill(job, surveyed, views, workers, progress)


def _stamp(job: Job, surveyed: Survey, named: Iterable[Path]) -> str:
    """Changes when an option does, or a file that is or could become an input."""
    files = {*named, *(seen.calibration for seen in surveyed.glances if seen.calibration)}
    for source in (task.source for task in surveyed.tasks):
        files |= {source.mesh, source.keypoints}
        files |= {
            inner / name for top in (source.photos, source.masks) if top for inner, names in walk(top) for name in names
        }
    if surveyed.pool.folder:
        files |= {surveyed.pool.folder / name for name in surveyed.pool.candidates[: 2 * surveyed.pool.count]}
    stats = ((path, path.stat()) for path in sorted(files) if path.exists())
    times = [(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
    tasks = [replace(task, threads=1) for task in surveyed.tasks]
    return hashlib.sha256(ascii((job.format, tasks, surveyed.faults, environment(), times)).encode()).hexdigest()


def _tell(manifest: Manifest, progress: Progress) -> None:
    for note in manifest.notes:
        if note != BUILT_IN_NOTE:  # that one came first of all
            progress.note(note)


def _ranges(manifest: Manifest) -> list[ShardRange]:
    splits = manifest.splits if manifest.format == "shards" else {}
    return [each for name, split in splits.items() for each in shard_ranges(name, split["samples"])]


def _write_shards(writer: ShardWriter, ranges: list[ShardRange], workers: Workers, progress: Progress) -> int:
    """Returns how many were there already."""
    kept = 0
    if ranges:
        with progress.stage("Samples", sum(each.stop - each.start for each in ranges), "samples") as advance:
            for each, written in workers.run(writer, ranges):
                kept += not written
                advance(each.stop - each.start)
    return kept


def _keep_bank(views: Path, folder: OutputFolder) -> dict[str, str]:
    (folder.path / BANK).mkdir(exist_ok=True)
    for name in bank.FILES:
        with writing(folder.path / BANK / name, folder.receipts) as file, (views / name).open("rb") as source:
            shutil.copyfileobj(source, file, 1 << 20)
    return {name: sha256_of(folder.path / BANK / name) for name in bank.FILES}
