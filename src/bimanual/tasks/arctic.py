"""Turns an ARCTIC clip into a task: the object stands on the support, and the robots stand where the person did."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.spatial import ConvexHull
from trimesh.bounds import oriented_bounds_2D

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell import urdf
from bimanual.files import InputError, saving
from bimanual.tasks.arctic_files import HINGE_AXIS, RATE_HZ, Clip, read_clip
from bimanual.tasks.metric import RESET_YAW_RAD
from bimanual.tasks.task import TaskFile
from bimanual.tasks.trajectory import MAX_DURATION_S, MIN_DURATION_S, Trajectory

_LOOSE, _SNUG, _STIFF = 0.03, 0.15, 1.5
"""A hinge's friction, as a share of the moment of the top's weight. Untouched, the microwave's door resists 0.15."""
KINDS = {
    "box": (0.35, 0.15, _LOOSE),
    "capsulemachine": (0.9, 0.05, _STIFF),
    "espressomachine": (0.7, 0.04, _STIFF),
    "ketchup": (0.25, 0.01, _STIFF),
    "laptop": (0.7, 0.3, _STIFF),
    "microwave": (0.8, 0.15, _SNUG),
    "mixer": (0.4, 0.15, _STIFF),
    "notebook": (0.25, 0.1, _LOOSE),
    "phone": (0.07, 0.04, _STIFF),
    "scissors": (0.04, 0.04, _STIFF),
    "waffleiron": (0.6, 0.3, _LOOSE),
}
"""The masses of the bottom and the top in kg, and the hinge's friction. Estimates: ARCTIC gives none."""
_GLITCH_RAD, _GLITCH_FRAMES = 0.15, 2
_JOLT_RAD = 0.5
"""From one frame's turn to the next. Shaking a bottle stays under it."""
_LEVEL_RAD = _SHUT_RAD = np.radians(5)
_LIFTED_M = 0.02
_UP = np.array([0.0, 0.0, 1.0])


def import_clip(root: Path, sequence: str, out: Path, start: int, end: int | None) -> list[Path]:
    """Write frames `start` to `end`, both included, as the task file `out`. Returns every file written."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out is {out}. Give the task file's name, ending in .yaml.")
    ends = ".csv", ".urdf", "_bottom.obj", "_top.obj"
    paths = motion_file, object_file, *mesh_files = [out.with_name(out.stem + ending) for ending in ends]
    for path in filter(Path.exists, [out, *paths]):
        raise InputError(f"{path} exists, and the import would overwrite it. Choose another --out.")
    clip = read_clip(root, sequence)
    if clip.kind not in KINDS:
        raise InputError(f"{sequence}: '{clip.kind}' is none of ARCTIC's objects: {', '.join(KINDS)}.")
    frames = _frames(clip, sequence, start, end)
    states, wrists = _repaired(clip.states), np.stack([_repaired(side) for side in clip.wrists.swapaxes(0, 1)], axis=1)
    first = states[start]
    if (lift := _points(clip, first)[:, 2].min() - _points(clip, states[0])[:, 2].min()) > _LIFTED_M:
        raise InputError(f"{sequence}: in frame {start} the object is {100 * lift:.0f} cm up. Give a --start at rest.")
    resting = join(_levelled(clip, first), first[7:])
    capture_from_world = _world(clip, resting, wrists)
    world_from_capture = geometry.invert(capture_from_world)
    moves = geometry.compose(states[frames], geometry.compose(geometry.invert(first), capture_from_world))
    angles = states[:, 7] - first[7]
    # Noise under a shut lid's angle would otherwise become room for the lid to sink into.
    limits = float(angles.min()) if angles.min() < -_SHUT_RAD else 0.0, float(max(angles.max(), _SHUT_RAD))
    hands = geometry.compose(world_from_capture, wrists[frames])
    motion = Trajectory(
        np.arange(len(moves)) / RATE_HZ,
        join(geometry.compose(world_from_capture, moves), angles[frames, None].clip(*limits)),
        hands,
        geometry.transform(hands[:, :, None], clip.fingertips[frames]),
    )
    placed = join(geometry.compose(world_from_capture, resting), first[7:])
    task = TaskFile(object=object_file.name, trajectory=motion_file.name)
    texts = motion.csv(), _urdf(clip, placed, limits, mesh_files), clip.bottom.obj(), clip.top.obj()
    heading = f"# From ARCTIC's {sequence}, frames {frames[0]} to {frames[-1]}. ARCTIC's licence covers these files.\n"
    for path, text in zip([*paths, out], [*texts, heading + task.yaml()], strict=True):
        with saving(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return [out, *paths]


def _frames(clip: Clip, sequence: str, start: int, end: int | None) -> range:
    last = len(clip.states) - 1
    end = last if end is None else end
    if start < 0 or end > last or not MIN_DURATION_S <= (end - start) / RATE_HZ <= MAX_DURATION_S:
        raise InputError(
            f"{sequence} has frames 0 to {last}, and --start and --end are {start} and {end}. Give frames within "
            f"those, {MIN_DURATION_S * RATE_HZ:.0f} to {MAX_DURATION_S * RATE_HZ:.0f} apart."
        )
    return range(start, end + 1)


def _repaired(frames: np.ndarray) -> np.ndarray:
    """A frame that jolts away from its neighbours' median rotation becomes a blend of the good ones around it."""
    numbers = np.arange(len(frames))
    near = frames[(numbers[:, None] + np.arange(-_GLITCH_FRAMES, _GLITCH_FRAMES + 1)).clip(0, numbers[-1]), 3:7]
    turns = geometry.turn(frames[:, None, 3:7], near)
    offsets, jolts = np.median(turns, axis=1), turns[:, _GLITCH_FRAMES - 1] + turns[:, _GLITCH_FRAMES + 1]
    good = np.flatnonzero((norm(offsets) < _GLITCH_RAD) | (norm(jolts) < _JOLT_RAD))
    place = np.interp(numbers, good, np.arange(len(good)))
    before, after = frames[good[np.floor(place).astype(int)]], frames[good[np.ceil(place).astype(int)]]
    return geometry.interpolate(before, after, place[:, None] % 1)


def _top_pose(state: np.ndarray) -> np.ndarray:
    return geometry.compose(state, join(np.zeros(3), geometry.from_rotvec(state[7] * HINGE_AXIS)))


def _points(clip: Clip, state: np.ndarray) -> np.ndarray:
    return np.concatenate([clip.bottom.moved(state).vertices, clip.top.moved(_top_pose(state)).vertices])


def _levelled(clip: Clip, state: np.ndarray) -> np.ndarray:
    """The pose in which the object lies flat on the face under its middle. The captured one is a degree or so off."""
    points = _points(clip, state)
    middle, planes = points.mean(0), ConvexHull(points).equations
    normal = planes[np.argmin(planes[:, 2] / -(planes[:, :3] @ middle + planes[:, 3])), :3]
    tilt = np.cross(_UP, normal) if np.arccos(-normal[2].clip(-1, 1)) < _LEVEL_RAD else np.zeros(3)
    turn = geometry.from_rotvec(tilt)
    return geometry.compose(join(middle - geometry.rotate(turn, middle), turn), state)


def _world(clip: Clip, resting: np.ndarray, wrists: np.ndarray) -> np.ndarray:
    """The task's world in ARCTIC's. A clip begins and ends with the arms spread, which gives the facing."""
    across = wrists[:, 1, :2] - wrists[:, 0, :2]
    x, y = across[np.linalg.norm(across, axis=1).argmax()]
    yaw = np.arctan2(-x, y)
    # Holds and tolerances use the box around the object, which is tight only if the object stands square.
    # A trial may start this far askew in any case.
    bottom = clip.bottom.moved(resting).vertices
    square = oriented_bounds_2D(bottom[:, :2])[0]
    askew = (np.arctan2(square[0, 1], square[0, 0]) - yaw + np.pi / 4) % (np.pi / 2) - np.pi / 4
    facing = geometry.pose_of((0, 0, 0), (0, 0, yaw + askew * (abs(askew) < RESET_YAW_RAD)))
    own = geometry.transform(geometry.invert(facing), bottom)
    origin = np.append((own.min(0) + own.max(0))[:2] / 2, own[:, 2].min())
    return geometry.compose(facing, geometry.pose_of(origin))


def _urdf(clip: Clip, state: np.ndarray, limits: tuple[float, float], mesh_files: list[Path]) -> str:
    """Both links have the world's axes at rest. The meshes stay as ARCTIC has them, so clips share their hulls."""
    *masses, stiffness = KINDS[clip.kind]
    robot, hinge = Element("robot", name=clip.kind), geometry.pose_of(state[:3])
    poses = state[:7], geometry.compose(geometry.invert(hinge), _top_pose(state))
    for name, mass, pose, file in zip(("bottom", "top"), masses, poses, mesh_files, strict=True):
        link = SubElement(robot, "link", name=name)
        SubElement(SubElement(link, "inertial"), "mass", value=str(mass))
        urdf.add_mesh(link, pose, file.name)
    joint = urdf.add_joint(robot, "hinge", "bottom", "top", hinge, "revolute")
    urdf.add_axis(joint, geometry.rotate(state[3:7], HINGE_AXIS), limits, effort=0, speed=0)
    middle = (clip.top.vertices.min(0) + clip.top.vertices.max(0)) / 2
    own_weight = masses[1] * 9.81 * np.linalg.norm(np.cross(middle, HINGE_AXIS))
    friction = max(0.002, own_weight * stiffness)
    SubElement(joint, "dynamics", damping=f"{0.03 * max(own_weight, friction):.3g}", friction=f"{friction:.3g}")
    indent(robot)
    return tostring(robot, encoding="unicode") + "\n"
