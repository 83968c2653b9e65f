"""The one description of the cell, as URDF with primitive shapes.

URDF has no capsule, so a collision cylinder stands for a capsule with that shaft. The visuals add its two ends.
Links and joints are named `<side>_<name>` whatever the drivers call them.
"""

from collections.abc import Iterable
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import ArrayLike

from bimanual import geometry
from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.cell.robots import Block, Capsule, Link, Vector
from bimanual.cell.sides import Side

BASE_LINK_FROM_BASE = geometry.pose_of((0, 0, 0), (0, 0, np.pi))
JOINT_NAMES = tuple(f"{side}_{joint}" for side in robots.SIDES for joint in robots.JOINTS)
MOTOR_NAMES = tuple(f"{side}_{motor}" for side in robots.SIDES for motor in robots.MOTORS)
_COLOURS = {
    "arm": "0.66 0.74 0.82 1",
    "hand": "0.25 0.26 0.3 1",
    "furniture": "0.6 0.58 0.55 1",
    "keep_out": "0.9 0.2 0.2 0.25",
}


def describe(cell: Cell) -> str:
    robot = Element("robot", name="bimanual")
    for name, rgba in _COLOURS.items():
        SubElement(SubElement(robot, "material", name=name), "color", rgba=rgba)
    world = SubElement(robot, "link", name="world")
    for name, box in cell.obstacles.items():
        colour = "keep_out" if name.startswith("keep_out") else "furniture"
        add_solid(world, "collision", box.pose, "box", size=box.size).set("name", name)
        SubElement(add_solid(world, "visual", box.pose, "box", size=box.size), "material", name=colour)
    for name, side in zip(robots.SIDES, cell.sides, strict=True):
        _add_side(robot, name, side)
    return tostring(robot, encoding="unicode")


def describe_side(cell: Cell, side: str) -> str:
    """One arm with its hand, on a bare `world` link."""
    robot = Element("robot", name=side)
    SubElement(robot, "link", name="world")
    _add_side(robot, side, cell.sides[robots.SIDES.index(side)])
    return tostring(robot, encoding="unicode")


def _add_side(robot: Element, name: str, side: Side) -> None:
    arm, hand = f"{name}_arm_", f"{name}_hand_"
    SubElement(robot, "link", name=f"{arm}base")
    add_joint(robot, f"{name}_base", "world", f"{arm}base", geometry.compose(side.arm.base.pose, BASE_LINK_FROM_BASE))
    for link, origin in zip(robots.ARM, side.arm.origins(), strict=True):
        _add_link(robot, name, "arm", link, origin)
    forearm = SubElement(robot, "link", name=f"{hand}forearm")
    add_inertial(forearm, robots.FOREARM_MASS, robots.FOREARM_CENTRE, np.diag(robots.FOREARM_INERTIA))
    _shapes(forearm, robots.FOREARM_SHAPES, "hand")
    add_joint(robot, f"{name}_mount", f"{arm}wrist_3", f"{hand}forearm", side.hand.mount.pose)
    for link in hand_links(name):
        _add_link(robot, name, "hand", link, geometry.pose_of(link.position, link.rpy))


def hand_links(side: str) -> tuple[Link, ...]:
    return robots.HAND if side == "right" else tuple(map(_mirrored, robots.HAND))


def _mirrored(link: Link) -> Link:
    """The left hand's link: reflected in x, with axes such that equal angles give mirrored poses."""

    def point(vector: Vector) -> Vector:
        return -vector[0], vector[1], vector[2]

    def axis(vector: Vector) -> Vector:
        return vector[0], -vector[1], -vector[2]

    shapes = tuple(
        Capsule(point(shape.start), point(shape.end), shape.radius)
        if isinstance(shape, Capsule)
        else Block(point(shape.centre), shape.size)
        for shape in link.shapes
    )
    position, centre = point(link.position), point(link.centre)
    return replace(link, position=position, centre=centre, axis=axis(link.axis), rpy=axis(link.rpy), shapes=shapes)


def _add_link(robot: Element, side: str, device: str, link: Link, origin: np.ndarray) -> None:
    prefix = f"{side}_{device}_"
    element = SubElement(robot, "link", name=prefix + link.name)
    add_inertial(element, link.mass, link.centre, np.diag(link.inertia))
    _shapes(element, link.shapes, device)
    joint = add_joint(robot, f"{side}_{link.joint}", prefix + link.parent, prefix + link.name, origin, "revolute")
    add_axis(joint, link.axis, link.limits, link.effort, link.speed)


def add_axis(joint: Element, axis: ArrayLike, limits: tuple[float, float], effort: float, speed: float) -> None:
    SubElement(joint, "axis", xyz=_text(axis))
    SubElement(joint, "limit", lower=str(limits[0]), upper=str(limits[1]), effort=str(effort), velocity=str(speed))


def add_joint(robot: Element, name: str, parent: str, child: str, origin: np.ndarray, kind: str = "fixed") -> Element:
    joint = SubElement(robot, "joint", name=name, type=kind)
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    _origin(joint, origin)
    return joint


def add_inertial(link: Element, mass: float, centre: ArrayLike, inertia: np.ndarray) -> None:
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "origin", xyz=_text(centre))
    SubElement(inertial, "mass", value=str(mass))
    moments = {
        f"i{'xyz'[row]}{'xyz'[column]}": _text(inertia[row, column])
        for row, column in zip(*np.triu_indices(3), strict=True)
    }
    SubElement(inertial, "inertia", moments)


def _shapes(link: Element, shapes: Iterable[Capsule | Block], colour: str) -> None:
    for index, shape in enumerate(shapes):
        ends = []
        size: dict[str, ArrayLike]
        if isinstance(shape, Block):
            pose, kind, size = geometry.pose_of(shape.centre), "box", {"size": shape.size}
        else:
            x, y, z = shaft = np.subtract(shape.end, shape.start)
            pose = geometry.pose_of(shape.start + shaft / 2, (0, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)))
            kind, size = "cylinder", {"radius": shape.radius, "length": np.linalg.norm(shaft)}
            ends = [
                add_solid(link, "visual", geometry.pose_of(end), "sphere", radius=size["radius"])
                for end in (shape.start, shape.end)
            ]
        add_solid(link, "collision", pose, kind, **size).set("name", f"{link.get('name')}.{index}")
        for visual in (add_solid(link, "visual", pose, kind, **size), *ends):
            SubElement(visual, "material", name=colour)


def add_solid(link: Element, role: str, pose: np.ndarray, kind: str, **size: ArrayLike) -> Element:
    solid = SubElement(link, role)
    _origin(solid, pose)
    SubElement(SubElement(solid, "geometry"), kind, {name: _text(value) for name, value in size.items()})
    return solid


def add_mesh(link: Element, pose: np.ndarray, filename: str) -> None:
    add_solid(link, "collision", pose, "mesh").findall("geometry/mesh")[0].set("filename", filename)


def _origin(element: Element, pose: np.ndarray) -> None:
    SubElement(element, "origin", xyz=_text(pose[:3]), rpy=_text(geometry.to_rpy(pose[3:])))


def _text(values: ArrayLike) -> str:
    return " ".join(f"{value:.12g}" for value in np.ravel(values))
