"""HDF5 demonstrations as robosuite, robomimic, MimicGen and LIBERO write them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import h5py
import mujoco
import numpy as np

from bimanual.files import InputError
from bimanual.skills.contacts import replay
from bimanual.skills.rules import Segment, cut

MAX_FRAMES = 100_000
"""Of one demonstration."""
_HAND = re.compile(r"(robot\d+)_(right|left)_hand")
_ROBOT = re.compile(r"(robot|gripper|mount|fixed_mount|mobilebase)\d+_")
_ARM_ACTIONS = (4, 7, 8)
"""Position, pose or joint control, each with the gripper's command last."""


def segment_file(path: Path, assets: Sequence[Path], report: Callable[[float], None]) -> list[Segment]:
    found: list[Segment] = []
    with _opened(path) as data:
        names = sorted((name for name in data if re.fullmatch(r"demo_\d+", name)), key=lambda name: int(name[5:]))
        if not names:
            raise InputError(f"{path}: data holds no demo_N. Give a robomimic, MimicGen or LIBERO file.")
        for done, name in enumerate(names, start=1):
            try:
                found += _segment(name, data[name], assets)
            except ValueError as error:
                raise InputError(f"{path}: {name} cannot be replayed: {error}") from None
            report(done / len(names))
    return found


def write_skills(source: Path, segments: list[Segment], path: Path, report: Callable[[float], None]) -> None:
    """A file of the same layout, in which each segment is a demonstration."""
    with _opened(source) as data, h5py.File(path, "w") as file:
        out = file.create_group("data")
        out.attrs.update({**data.attrs, "total": sum(each.end - each.start for each in segments)})
        if "num_demos" in out.attrs:
            out.attrs["num_demos"] = len(segments)
        for index, each in enumerate(segments):
            demo, group = data[each.demo], out.create_group(f"demo_{index}")
            _copy(demo, group, slice(each.start, each.end), len(demo["states"]))
            group.attrs.update({**each.model_dump(), "num_samples": each.end - each.start})
            if "init_state" in group.attrs:
                group.attrs["init_state"] = group["states"][0]
            report((index + 1) / len(segments))


def _copy(source: h5py.Group, target: h5py.Group, frames: slice, count: int) -> None:
    """What has a row for each of the `count` frames is cut. The rest, such as MimicGen's sources, stays whole."""
    target.attrs.update(source.attrs)
    for name, item in source.items():
        if isinstance(item, h5py.Group):
            _copy(item, target.create_group(name), frames, count)
        elif item.shape and abs(item.shape[0] - count) <= 1:  # a last state has no action
            packing = {"compression": item.compression, "compression_opts": item.compression_opts}
            target.create_dataset(name, data=item[frames], **packing).attrs.update(item.attrs)
        else:
            source.copy(item, target)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.Group]:
    try:
        file = h5py.File(path)
    except OSError as error:
        raise InputError(f"{path}: not a readable HDF5 file ({error}). Check that it was copied whole.") from None
    with file:
        if not isinstance(file.get("data"), h5py.Group):
            raise InputError(f"{path}: there is no group named data. Give a robomimic, MimicGen or LIBERO file.")
        yield file["data"]


def _segment(name: str, demo: h5py.Group, assets: Sequence[Path]) -> list[Segment]:
    xml = demo.attrs.get("model_file", "")
    xml = xml.decode(errors="replace") if isinstance(xml, bytes) else str(xml)
    if "<" not in xml:
        held = f"only names the model, '{xml}', as robosuite 1.0 did" if xml else "is missing"
        raise ValueError(f"its model_file {held}. Replay needs the MJCF itself: store its text in that attribute.")
    model, shape = _model(xml, assets), list(getattr(demo.get("states"), "shape", ()))
    width = 1 + model.nq + model.nv
    if len(shape) != 2 or shape[1] < width or not 2 <= shape[0] <= MAX_FRAMES:
        raise ValueError(
            f"states has shape {tuple(shape)}, but should be 2 to {MAX_FRAMES:,} rows of {width}: time, qpos, qvel."
        )
    states = np.asarray(demo["states"], dtype=float)
    period = np.median(np.diff(states[:, 0]))
    if not (np.isfinite(states).all() and period > 0):
        raise ValueError("states holds NaN, or its first column, the time, does not rise.")
    hands = {match: body for body in range(model.nbody) if (match := _HAND.fullmatch(model.body(body).name))}
    pads = np.array(["pad" in model.geom(geom).name for geom in range(model.ngeom)])
    if not hands or not pads.any():
        raise ValueError("its model has no body such as robot0_right_hand with finger pads, so nothing can grasp.")
    robots = len({match[1] for match in hands})
    named = {match[2] if robots == 1 else f"{match[1]}_{match[2]}": body for match, body in hands.items()}
    actions, closing = np.asarray(demo.get("actions", ())), None
    # robosuite 1.5 moved the gripper commands of a robot with two arms, so those are not read.
    if robots == len(hands) and actions.shape in [(len(states), size * robots) for size in _ARM_ACTIONS]:
        closing = actions.reshape(len(states), robots, -1)[..., -1] > 0
    return cut(name, replay(model, states[:, 1 : 1 + model.nq], 1 / period, named, pads), closing)


def _model(xml: str, assets: Sequence[Path]) -> mujoco.MjModel:
    """Only what collides. The rest refers to the recorder's files, or to options that MuJoCo has since dropped."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise ValueError(f"its model_file is not XML ({error}).") from None
    meshes = {mesh.get("name") or Path(mesh.get("file", "")).stem: mesh for mesh in root.iterfind("asset/mesh")}
    root[:] = [child for child in root if child.tag in ("compiler", "default", "worldbody", "contact")]
    used = {}
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in ("site", "camera", "light")]
        for geom in parent.findall("geom"):
            geom.attrib.pop("material", None)
            if (mesh := meshes.get(geom.get("mesh", ""))) is None:
                continue
            solid, stored = (geom.get("contype"), geom.get("conaffinity")) != ("0", "0"), mesh.get("file", "")
            if solid and (not stored or (local := _find(stored, assets))):
                used[geom.get("mesh")] = mesh.attrib | ({"file": str(local)} if stored else {})
            elif solid and not (_ROBOT.match(parent.get("name", "")) and "pad" not in geom.get("name", "")):
                raise ValueError(
                    f"{parent.get('name', 'the world')} collides as the mesh {stored}, which is not here. "
                    "Give --assets, with the folders of the packages that recorded it."
                )
            else:
                parent.remove(geom)
    ElementTree.SubElement(root, "asset").extend(ElementTree.Element("mesh", each) for each in used.values())
    # A body whose only shapes were left out still needs a mass.
    ElementTree.SubElement(root, "compiler", boundmass="1e-3", boundinertia="1e-6", balanceinertia="true")
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))


def _find(stored: str, assets: Sequence[Path]) -> Path | None:
    """The longest end of the recorder's path that exists under one of `assets`, or else that path itself."""
    parts = [part for part in re.split(r"[\\/]", stored) if part]
    places = [folder.joinpath(*parts[first:]) for first in range(len(parts)) for folder in assets]
    return next((place.resolve() for place in [*places, Path(stored)] if place.is_file()), None)
