"""Train a head-pose network on the output of `augment render`, and score it. docs/head-pose.md has the method.

pip install . torch huggingface-hub safetensors scipy
augment render scans/ --preset wild --format bank --samples 100000 --val 0.2 --out wild
python examples/train_head_pose.py wild --aflw2000 AFLW2000/ --pointing04 HeadPoseImageDatabase/

Leave out scans/ to try it on the built-in scan.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from head_pose_benchmarks import (
    Face,
    Metric,
    angle_errors,
    box_around,
    correlations,
    read_aflw2000,
    read_pointing04,
    rotation_error,
)
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from kilopose.augment import LiveDataset, ShardDataset
from kilopose.augment.manifest import read_manifest
from kilopose.calib import InputError
from kilopose.calib.arrays import Bytes, Floats
from kilopose.calib.errors import reading
from kilopose.calib.transforms import nearest_rotation
from kilopose.height.backbones import backbone, imagenet_weights
from kilopose.render.storage import writing

MARGIN = 1.6  # a crop's side, in longer sides of the face box
BATCH = 32
TEST_SAMPLES = 2000  # of each rendered test set, whose samples come shuffled
# Brows, cheeks and chin in the head's axes, in eye distances from between the eyes.
OUTLINE = np.array([[-0.8, -0.3, 0], [0.8, -0.3, 0], [-0.95, 0.6, 0.6], [0.95, 0.6, 0.6], [0, 1.65, 0]])


def as_face(item: dict[str, Any]) -> Face:
    """A sample with the kind of box that the benchmarks have, from brow to chin."""
    _, right_eye, left_eye, nose, *_ = item["keypoints_3d"]
    outline = (right_eye + left_eye) / 2 + np.linalg.norm(left_eye - right_eye) * OUTLINE @ item["rotation"].T
    pixels = np.vstack([outline, nose]) @ item["intrinsics"].T
    return Face(item["image"], box_around(pixels[:, :2] / pixels[:, 2:]), item["rotation"])


def crop(image: Bytes, box: Floats, size: int, jitter: float = 0.0) -> Tensor:
    """The square about a face box, as (3, size, size). Training and every test use this one rule."""
    right, down, zoom = (jitter * torch.randn(3)).tolist()
    side = MARGIN * (box[2:] - box[:2]).max() * np.exp(2 * zoom)
    x, y = ((box[:2] + box[2:]) / 2 + side * np.array([right, down])).tolist()
    square = cv2.getRectSubPix(image, (round(side), round(side)), (x, y))  # repeats the edge where the image ends
    small = cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA)
    return (torch.from_numpy(small).permute(2, 0, 1) - 114.0) / 58  # ImageNet's mean and deviation


def open_samples(folder: Path, split: str) -> LiveDataset | ShardDataset:
    return (LiveDataset if read_manifest(folder).format == "bank" else ShardDataset)(folder, split)


class Crops(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, samples: LiveDataset | ShardDataset, size: int) -> None:
        self.samples, self.size = samples, size

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image, box, rotation = as_face(self.samples[index])
        return crop(image, box, self.size, jitter=0.06), torch.tensor(rotation, dtype=torch.float32)


def network(size: int, pretrained: bool) -> nn.Module:
    """ResNet-18 without its last stage, then one linear layer that gives the rotation matrix's nine numbers."""
    resnet = backbone("resnet18")
    if pretrained:
        resnet.load(imagenet_weights("resnet18", None), "resnet18")
        resnet.freeze(2)
    head = nn.Linear(256 * (-(-size // 16)) ** 2, 9)
    nn.init.zeros_(head.weight)
    model = nn.Sequential(*resnet.stages[:4], nn.Flatten(), head, nn.Unflatten(1, (3, 3)))
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def train(model: nn.Module, crops: Crops, epochs: int, workers: int, device: str) -> None:
    loader = DataLoader(crops, BATCH, shuffle=True, num_workers=workers)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, epochs * len(loader) + 1, pct_start=0.15)
    model.train()
    for epoch in range(epochs):
        if isinstance(crops.samples, LiveDataset):
            crops.samples.set_epoch(epoch)
        for images, rotations in tqdm(loader, f"Epoch {epoch + 1}", disable=None):
            predicted = model(images.to(device, memory_format=torch.channels_last))
            optimiser.zero_grad()
            nn.functional.smooth_l1_loss(predicted, rotations.to(device), beta=0.05).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()


@torch.no_grad()
def predict(model: nn.Module, images: Tensor, device: str) -> list[Floats]:
    """For each image, the rotation nearest to the mean of the answers for it and for its mirror image."""
    model.eval()
    mirror = torch.diag(torch.tensor([-1.0, 1.0, 1.0], device=device))
    rotations: list[Floats] = []
    for start in range(0, len(images), BATCH):
        batch = images[start : start + BATCH].to(device)
        both = model(batch) + mirror @ model(batch.flip(3)) @ mirror
        rotations += map(nearest_rotation, both.cpu().double().numpy())
    return rotations


def tests(options: argparse.Namespace) -> Iterator[tuple[str, Iterable[Face], Metric]]:
    folders = [(folder, read_manifest(folder).splits) for folder in [options.data, *options.test] if folder]
    for folder, splits in folders:
        if "val" in splits or folder != options.data:
            samples = open_samples(folder, "val" if "val" in splits else "train")
            yield str(folder), map(as_face, islice(samples, TEST_SAMPLES)), rotation_error
    if options.aflw2000:
        yield "AFLW2000", read_aflw2000(options.aflw2000), angle_errors
    if options.pointing04:
        first, last = options.people
        yield "Pointing'04", read_pointing04(options.pointing04, range(first, last + 1)), correlations


def run(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """Train, or load a model; each test's scores."""
    torch.manual_seed(options.seed)
    size, device = options.size, options.device
    cropped = {}
    for name, faces, metric in tests(options):  # first, so that a wrong path costs no training
        images, true = zip(*((crop(face.image, face.box, size), face.rotation) for face in faces), strict=True)
        cropped[name] = torch.stack(images), true, metric
    model = network(size, pretrained=bool(options.data) and not options.from_scratch).to(device)
    if options.data:
        with writing(options.model) as file:
            train(model, Crops(open_samples(options.data, "train"), size), options.epochs, options.workers, device)
            file.write(save({key: value.contiguous() for key, value in model.state_dict().items()}))
        print(f"Wrote {options.model}. Errors below are in degrees.")
    else:
        with reading(options.model, "a model", "Pass data to train on, or --model with the --size it was trained at."):
            weights = load_file(options.model)
            if {key: value.shape for key, value in weights.items()} != {
                k: v.shape for k, v in model.state_dict().items()
            }:
                raise ValueError(f"it is not this script's network for --size {size}")
            model.load_state_dict(weights)
    return {
        name: {"images": len(true)} | metric(predict(model, images, device), true)
        for name, (images, true, metric) in cropped.items()
    }


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, nargs="?", help="shards or a bank to train on; its val split is scored")
    add("--model", type=Path, default=Path("head_pose.safetensors"), help="written, or without data, read")
    add("--test", type=Path, action="append", default=[], metavar="DIR", help="another output of `augment render`")
    add("--aflw2000", type=Path, metavar="DIR")
    add("--pointing04", type=Path, metavar="DIR")
    add("--people", type=int, nargs=2, default=(6, 15), metavar=("FIRST", "LAST"), help="of Pointing'04 (6 15)")
    add("--size", type=int, default=64, help="the network's input, in pixels (64)")
    add("--epochs", type=int, default=1, choices=range(1, 10_001), metavar="N")
    add("--from-scratch", action="store_true", help="start without ImageNet's weights")
    add("--workers", type=int, default=0, help="loader processes (0)")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--seed", type=int, default=0)
    return parser.parse_args(arguments)


if __name__ == "__main__":
    try:
        for name, scores in run(parse()).items():
            print(f"{name}:", ", ".join(f"{key} {round(value, 3)}" for key, value in scores.items()))
    except InputError as error:
        sys.exit(f"Error: {error}")
