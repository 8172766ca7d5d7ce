"""The closing words of `augment render`."""

import json

from kilopose.augment.job import Job
from kilopose.augment.manifest import PREVIEW
from kilopose.augment.run import Outcome
from kilopose.augment.survey import size_in_words
from kilopose.calib.errors import counted


def summary(job: Job, outcome: Outcome, seconds: float | None) -> str:
    """`seconds` is None for a dry run."""
    manifest = outcome.manifest
    if outcome.missing is not None:
        rest = f"{counted(outcome.missing, 'shard')} of other shares" if outcome.missing else "other shares to end"
        return f"This share's {counted(outcome.shards, 'shard')} are in {job.out}. The run waits for {rest}."
    form = "a bank" if job.format == "bank" else counted(outcome.shards, "shard")
    size = size_in_words(outcome.bytes)
    lines = [
        f"{'Would write' if seconds is None else 'Wrote'} {counted(manifest.samples, 'sample')} from "
        f"{counted(manifest.views, 'view')} of {counted(len(manifest.scans), 'scan')} to {job.out}: {form}, "
        + (f"about {size} of disk." if seconds is None else f"{size}, in {seconds:.1f} s.")
    ]
    if outcome.scratch_bytes:
        lines.append(f"  While it runs, views and backgrounds take about {size_in_words(outcome.scratch_bytes)} more.")
    if outcome.kept:
        lines.append(f"  Kept {counted(outcome.kept, 'shard')} that an earlier run had finished.")
    virtual = sum(scan["virtual_views"] for scan in manifest.scans)
    for name, source in manifest.sources.items():
        if source["views"]:
            detail = f" ({virtual:,} from virtual cameras)" if name == "render" else ""
            lines.append(
                f"  {name}s: {counted(source['views'], 'view')}{detail}, {counted(source['samples'], 'sample')}"
            )
    for name, split in manifest.splits.items() if manifest.split_by else ():
        counts = (counted(len(split["subjects"]), "subject"), counted(split["views"], "view"))
        lines.append(f"  {name}: {', '.join(counts)}, {counted(split['samples'], 'sample')}")
    if angles := [(scan["degrees_from_face"], scan["name"]) for scan in manifest.scans if scan["reference_camera"]]:
        degrees, name = max(angles)
        lines.append(
            f"  The face is {'at most ' * (len(angles) > 1)}{degrees:.1f} degrees from its reference camera ({name})."
        )
    if seconds is not None:
        only_val = "" if "train" in manifest.splits else ', "val"'
        reader = "LiveDataset" if job.format == "bank" else "ShardDataset"
        lines += [
            f"See {job.out / PREVIEW}. Load the result with:\n",
            f"  from kilopose.augment import {reader}",
            f"  data = {reader}({json.dumps(str(job.out), ensure_ascii=False)}{only_val})",
            '  image, yaw = data[0]["image"], data[0]["yaw"]',
        ]
    return "\n".join(lines)
