"""A hinged object: two parts and one revolute joint, read from URDF.

Its state is eight values: the bottom part's pose, then the hinge angle. The bottom part's frame has the root
link's axes and lies under the middle of that link, so that the object at rest has the identity pose.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, join, like, namespace
from bimanual.files import InputError, read_bytes

MAX_SIZE_M = 1.5
BOX_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], dtype=float)


@dataclass(frozen=True)
class Shape:
    kind: str
    """`box`, `cylinder` (along z) or `sphere`."""
    half_size: np.ndarray
    pose: np.ndarray

    @property
    def bounds(self) -> np.ndarray:
        axes = geometry.to_matrix(self.pose[3:]) * self.half_size
        round_axes = {"box": 0, "cylinder": 2, "sphere": 3}[self.kind]
        reach = np.linalg.norm(axes[:, :round_axes], axis=1) + np.abs(axes[:, round_axes:]).sum(1)
        return self.pose[:3] + np.array([-reach, reach])


@dataclass(frozen=True)
class Part:
    shapes: tuple[Shape, ...]
    mass: float
    """Spread evenly over the shapes' volume."""

    @property
    def bounds(self) -> np.ndarray:
        corners = np.concatenate([shape.bounds for shape in self.shapes])
        return np.array([corners.min(0), corners.max(0)])

    @property
    def corners(self) -> np.ndarray:
        low, high = self.bounds
        return (low + high) / 2 + BOX_CORNERS * (high - low) / 2

    def mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """Vertices, and triangles that wind anticlockwise seen from outside."""
        import trimesh  # half a second that the control nodes need not spend

        def solid(shape: Shape) -> Any:
            if shape.kind == "box":
                return trimesh.creation.box(2 * shape.half_size)
            if shape.kind == "cylinder":
                return trimesh.creation.cylinder(shape.half_size[0], 2 * shape.half_size[2], sections=32)
            return trimesh.creation.icosphere(3, shape.half_size[0])

        solids = [solid(shape).apply_transform(geometry.to_homogeneous(shape.pose)) for shape in self.shapes]
        whole: Any = trimesh.util.concatenate(solids)
        return np.array(whole.vertices), np.array(whole.faces)


@dataclass(frozen=True)
class HingedObject:
    bottom: Part
    top: Part
    hinge_pose: np.ndarray
    """The top part's frame in the bottom part's at an angle of 0."""
    hinge_axis: np.ndarray
    hinge_limits: tuple[float, float]
    hinge_damping: float
    hinge_friction: float
    urdf: bytes

    @property
    def parts(self) -> tuple[Part, Part]:
        return self.bottom, self.top

    @property
    def mass(self) -> float:
        return self.bottom.mass + self.top.mass

    @property
    def rest(self) -> np.ndarray:
        return np.array([*geometry.IDENTITY, np.clip(0.0, *self.hinge_limits)])

    @cached_property
    def longest_dimension(self) -> float:
        """The longest side of the box around the object at rest."""
        top = geometry.transform(self.top_pose(self.rest), self.top.corners)
        return float(np.ptp(np.concatenate([self.bottom.corners, top]), axis=0).max())

    def top_pose(self, state: Array) -> Array:
        hinge = geometry.compose(state[..., :7], like(self.hinge_pose, state))
        swing = geometry.from_rotvec(state[..., 7:] * like(self.hinge_axis, state))
        return join(hinge[..., :3], geometry.multiply(hinge[..., 3:], swing))

    def part_poses(self, state: Array) -> Array:
        """Bottom, then top."""
        return namespace(state).stack([state[..., :7], self.top_pose(state)], axis=-2)


def load_object(path: Path) -> HingedObject:
    content = read_bytes(path)
    try:
        return _parse(ElementTree.fromstring(content), content)
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML: {error}.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(robot: ElementTree.Element, content: bytes) -> HingedObject:
    links, joints = {link.get("name"): link for link in robot.findall("link")}, robot.findall("joint")
    if len(links) != 2 or len(joints) != 1 or joints[0].get("type") != "revolute":
        kinds = ", ".join(str(joint.get("type")) for joint in joints) or "none"
        raise ValueError(
            f"has {len(links)} links and these joints: {kinds}. It needs two links and one revolute joint."
        )
    joint = joints[0]
    names = [_child(joint, role).get("link") for role in ("parent", "child")]
    if set(names) != set(links):
        raise ValueError(f"the joint connects {names}, but the links are {list(links)}.")
    bottom, top = (_part(links[name]) for name in names)
    low, high = bottom.bounds
    shift = geometry.pose_of([-(low[0] + high[0]) / 2, -(low[1] + high[1]) / 2, -low[2]])
    shapes = tuple(replace(shape, pose=geometry.compose(shift, shape.pose)) for shape in bottom.shapes)
    axis = _numbers(joint.find("axis"), "xyz", 3, "1 0 0")
    lower, upper = (float(_numbers(_child(joint, "limit"), end, 1, "0")[0]) for end in ("lower", "upper"))
    if not axis.any() or not -2 * np.pi <= lower < upper <= 2 * np.pi:
        raise ValueError(f"the hinge has axis {axis} and limits {lower} to {upper}. Give a direction, and radians.")
    damping, friction = (float(_numbers(joint.find("dynamics"), key, 1, "0")[0]) for key in ("damping", "friction"))
    hinge = geometry.compose(shift, _origin(joint))
    item = HingedObject(
        Part(shapes, bottom.mass), top, hinge, axis / np.linalg.norm(axis), (lower, upper), damping, friction, content
    )
    if item.longest_dimension > MAX_SIZE_M:
        raise ValueError(f"is {item.longest_dimension:.1f} m long, over {MAX_SIZE_M} m. Lengths are in metres.")
    return item


def _part(link: ElementTree.Element) -> Part:
    shapes = tuple(_shape(collision) for collision in link.findall("collision"))
    mass = float(_numbers(link.find("inertial/mass"), "value", 1, "0")[0])
    if not shapes or mass <= 0:
        raise ValueError(f"link '{link.get('name')}' needs a <collision> shape and a positive <inertial><mass>.")
    return Part(shapes, mass)


def _shape(collision: ElementTree.Element) -> Shape:
    solid = _child(collision, "geometry/*")
    if solid.tag == "box":
        half_size = _numbers(solid, "size", 3) / 2
    elif solid.tag == "cylinder":
        half_size = np.concatenate([_numbers(solid, "radius", 1).repeat(2), _numbers(solid, "length", 1) / 2])
    elif solid.tag == "sphere":
        half_size = _numbers(solid, "radius", 1).repeat(3)
    else:
        raise ValueError(f"has a <{solid.tag}> collision shape. Build the object from boxes, cylinders and spheres.")
    if half_size.min() <= 0:
        raise ValueError(f"a <{solid.tag}> has the size {solid.attrib}. Sizes must be positive.")
    return Shape(solid.tag, half_size, _origin(collision))


def _origin(element: ElementTree.Element) -> np.ndarray:
    return geometry.pose_of(*(_numbers(element.find("origin"), key, 3, "0 0 0") for key in ("xyz", "rpy")))


def _child(element: ElementTree.Element, path: str) -> ElementTree.Element:
    child = element.find(path)
    if child is None:
        raise ValueError(f"a <{element.tag}> lacks its <{path.removesuffix('/*')}>. Add it.")
    return child


def _numbers(element: ElementTree.Element | None, key: str, count: int, default: str = "") -> np.ndarray:
    text = default if element is None else element.get(key, default)
    try:
        values = np.array(text.split(), dtype=float)
    except ValueError:
        values = np.empty(0)
    if len(values) != count or not np.isfinite(values).all():
        raise ValueError(f'{key}="{text}" should be {count} finite number(s), with decimal points and spaces between.')
    return values
