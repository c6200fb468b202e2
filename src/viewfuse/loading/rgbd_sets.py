"""The Washington RGB-D Object and SUN RGB-D data sets, as they are downloaded."""

import re
from pathlib import Path
from typing import Any

from viewfuse.data import Dataset, DepthFile, ViewData, texts
from viewfuse.errors import InputError, reading
from viewfuse.formats.matlab import load_mat
from viewfuse.loading.request import ReadRequest

WASHINGTON_FOCAL_LENGTH = 570.3
WASHINGTON_FRAMES = 41_877
_WASHINGTON_CROP = re.compile(r"((.+)_\d+)_\d+_(\d+)_crop\.png")
SUN_SAMPLES = 4_845 + 4_659
SUN_CLASSES = frozenset(
    "bathroom bedroom classroom computer_room conference_room corridor dining_area dining_room "
    "discussion_area furniture_store home_office kitchen lab lecture_theatre library living_room "
    "office rest_space study_space".split()
)


def _count_notes(found: int, kept: int, official: int, rule: str) -> list[str]:
    notes = []
    if kept < found:
        notes.append(f"Kept {kept:,} of {found:,} samples: {rule}, as the papers do.")
    if kept != official:
        notes.append(f"The official set has {official:,} samples.")
    return notes


def washington_trials(path: Path) -> dict[int, set[str]]:
    """Each trial's test instances."""
    trials: dict[int, set[str]] = {}
    with reading(path, "Washington's list of test instances", "Download it again."):
        blocks = re.split(r"\*+\s*trial\s*(\d+)\s*\*+", path.read_text(encoding="utf-8-sig"))
        for number, names in zip(blocks[1::2], blocks[2::2], strict=True):
            trials[int(number)] = set(names.split())
    return trials


def _washington_depth(crop: Path, present: set[Path]) -> DepthFile | None:
    stem = crop.name.removesuffix("_crop.png")
    depth, place = crop.with_name(f"{stem}_depthcrop.png"), crop.with_name(f"{stem}_loc.txt")
    if depth not in present:
        return None
    left, top = 320, 240
    if place in present:
        with reading(place, "a crop's position", "It should hold two numbers, as in 280,190."):
            left, top = map(int, place.read_text(encoding="utf-8-sig").split(","))
    return DepthFile(depth, (WASHINGTON_FOCAL_LENGTH,) * 2 + (320 - left, 240 - top))


def read_washington(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    crops = [(file, match) for file in files if (match := _WASHINGTON_CROP.fullmatch(file.name))]
    crops = [(file, match) for file, match in crops if file.parent.name == match[1]]
    if not crops:
        return None
    found = len(crops)
    if request.for_training:
        crops = [(f, m) for f, m in crops if int(m[3]) % 5 == 1 or "rgbd-dataset_eval" in f.parts]
    present, instances = set(files), [match[1] for _, match in crops]
    beside = path.parent / "testinstance_ids.txt"
    trials = next((file for file in files if file.name == beside.name), beside)
    splits, notes = None, _count_notes(found, len(crops), WASHINGTON_FRAMES, "every fifth frame")
    if trials.is_file():
        tested = washington_trials(trials).get(request.settings.trial)
        if tested is None:
            raise InputError(f"{trials}: has no trial {request.settings.trial} (data.trial)")
        splits = texts("test" if instance in tested else "train" for instance in instances)
    else:
        notes.append("There is no testinstance_ids.txt, so this is not an official trial.")
    views = {
        "rgb": ViewData("image", [file for file, _ in crops]),
        "depth": ViewData("depth", [_washington_depth(file, present) for file, _ in crops]),
    }
    labels = texts(match[2] for _, match in crops)
    ids = texts(file.name.removesuffix("_crop.png") for file, _ in crops)
    return Dataset(path, views, labels, ids, texts(instances), splits, notes, mirror_safe=True)


def _sun_key(folder: str) -> str:
    return re.sub("/+", "/", folder).rpartition("SUNRGBD/")[2].strip("/")


def sun_splits(path: Path) -> dict[str, str]:
    """Each sample folder's split."""
    content = load_mat(path)
    with reading(path, "SUN RGB-D's split", "Take allsplit.mat from SUNRGBDtoolbox.zip."):
        return {_sun_key(f): split for split in ("train", "test") for f in content[f"all{split}"]}


def read_sunrgbd(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    scenes = [file for file in files if file.name == "scene.txt"]
    inside = {file.parent: file for file in files if file.suffix in (".jpg", ".png")}
    scenes = [scene for scene in scenes if scene.parent / "image" in inside]
    if not scenes:
        return None
    lists = [file for file in files if file.name == "allsplit.mat"]
    lists = lists or sorted(path.parent.glob("SUNRGBDtoolbox/*/allsplit.mat"))
    official = sun_splits(lists[0]) if lists else None
    samples: list[tuple[Any, ...]] = []
    for scene in scenes:
        folder, key = scene.parent, _sun_key(scene.parent.absolute().as_posix())
        with reading(folder, "a SUN RGB-D sample", "Unpack SUNRGBD.zip again."):
            label = scene.read_text(encoding="utf-8-sig").strip()
            is_official = label in SUN_CLASSES and key in (official or [key])
            if request.for_training and not is_official:
                continue
            fx, _, cx, _, fy, cy, *_ = map(float, (folder / "intrinsics.txt").read_text().split())
            depth = inside.get(folder / "depth_bfx") or inside[folder / "depth"]
        depth_file = DepthFile(depth, (fx, fy, cx - 1, cy - 1), "sunrgbd")
        samples.append((inside[folder / "image"], depth_file, label, key))
    images, depths, labels, keys = ([sample[part] for sample in samples] for part in range(4))
    notes = _count_notes(len(scenes), len(samples), SUN_SAMPLES, "the 19 classes")
    if official is None:
        notes.append("There is no allsplit.mat, so this is not the official split.")
    splits = texts(official.get(key, "test") for key in keys) if official else None
    views = {"rgb": ViewData("image", images), "depth": ViewData("depth", depths)}
    return Dataset(path, views, texts(labels), texts(keys), None, splits, notes, mirror_safe=True)
