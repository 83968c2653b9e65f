"""Reads a hinged object from URDF."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

import numpy as np

from bimanual import geometry
from bimanual.files import InputError, read_bytes
from bimanual.tasks.decomposition import solid_of
from bimanual.tasks.meshes import find_mesh, read_mesh
from bimanual.tasks.objects import URDF, HingedObject, Part, Shape
from bimanual.tasks.solids import SUFFIX, Mesh, Solid, read_solid
from bimanual.tasks.urdf_xml import child, numbers, origin, parse

MIN_SIZE_M, MAX_SIZE_M = 0.002, 1.5
_THINNEST_M = 1e-5


class _Placed(NamedTuple):
    """An element with its pose in its part's frame."""

    element: Element
    pose: np.ndarray


def load_object(path: Path) -> HingedObject:
    content = read_bytes(path)
    try:
        return _assembled(parse(content), content, path)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _assembled(robot: Element, content: bytes, path: Path) -> HingedObject:
    joint, bottom_links, top_links = _structure(robot)
    axis = numbers(joint.find("axis"), "xyz", 3, "1 0 0")
    lower, upper = (float(numbers(child(joint, "limit"), end, 1, "0")[0]) for end in ("lower", "upper"))
    if not axis.any() or not -2 * np.pi <= lower < upper <= 2 * np.pi:
        raise ValueError(f"the hinge has axis {axis} and limits {lower} to {upper}. Give a direction, and radians.")
    damping, friction = (float(numbers(joint.find("dynamics"), key, 1, "0")[0]) for key in ("damping", "friction"))
    if min(damping, friction) < 0:
        raise ValueError(f"the hinge has damping {damping:g} and friction {friction:g}. Neither may be negative.")
    files: dict[str, bytes] = {}
    bottom, top = _part(bottom_links, "bottom", path, files), _part(top_links, "top", path, files)
    files = {URDF: tostring(robot) if files else content} | files
    low, high = bottom.bounds
    shift = geometry.pose_of([-(low[0] + high[0]) / 2, -(low[1] + high[1]) / 2, -low[2]])
    parent = next(pose for link, pose in bottom_links if link.get("name") == _end(joint, "parent"))
    hinge = geometry.compose(shift, geometry.compose(parent, origin(joint)))
    axis, name = axis / np.linalg.norm(axis), robot.get("name", "")
    item = HingedObject(bottom.moved(shift), top, hinge, axis, (lower, upper), damping, friction, name, files)
    if item.longest_dimension > MAX_SIZE_M:
        raise ValueError(f"is {item.longest_dimension:.1f} m long, over {MAX_SIZE_M} m. Lengths are in metres.")
    return item


def _structure(robot: Element) -> tuple[Element, list[_Placed], list[_Placed]]:
    """The hinge, and the links on each side of it."""
    links, joints = {str(link.get("name")): link for link in robot.findall("link")}, robot.findall("joint")
    if len(links) < len(robot.findall("link")):
        raise ValueError(f"its links share names: there are only {list(links)}. Give each its own.")
    hinges = [joint for joint in joints if joint.get("type") != "fixed"]
    if [hinge.get("type") for hinge in hinges] == ["continuous"]:
        raise ValueError(
            f"joint '{hinges[0].get('name')}' is continuous, and only its limits keep the parts out of each other. "
            "Make it one revolute joint with a <limit>."
        )
    if [hinge.get("type") for hinge in hinges] != ["revolute"] or len(joints) != len(links) - 1:
        kinds = ", ".join(str(joint.get("type")) for joint in joints) or "none"
        raise ValueError(
            f"has {len(links)} links and these joints: {kinds}. It needs two links and one revolute joint; "
            "any further link needs a fixed joint."
        )

    def welded(name: str, pose: np.ndarray) -> Iterator[_Placed]:
        if name in unused:
            yield _Placed(unused.pop(name), pose)
            for joint in joints:
                if joint is not hinges[0] and _end(joint, "parent") == name:
                    yield from welded(_end(joint, "child"), geometry.compose(pose, origin(joint)))

    unused, ends = dict(links), [[_end(joint, role) for role in ("parent", "child")] for joint in joints]
    root = min(set(links) - {name for _, name in ends})
    bottom, top = (list(welded(name, geometry.IDENTITY)) for name in (root, _end(hinges[0], "child")))
    if unused or not top or _end(hinges[0], "parent") not in [link.get("name") for link, _ in bottom]:
        raise ValueError(f"the joints connect {ends}, but the links are {list(links)}.")
    return hinges[0], bottom, top


def _part(links: list[_Placed], role: str, path: Path, files: dict[str, bytes]) -> Part:
    """If it has meshes, their solid is added to `files`, and the links are changed to refer to that."""
    primitives, meshes = [], []
    for link, pose in links:
        for holder in link.findall("collision") or link.findall("visual"):
            placed = _Placed(child(holder, "geometry/*"), geometry.compose(pose, origin(holder)))
            if placed.element.tag == "mesh":
                meshes.append(placed)
            else:
                primitives.append(_primitive(placed))
    name = " + ".join(f"'{link.get('name')}'" for link, _ in links)
    mass = sum(float(numbers(link.find("inertial/mass"), "value", 1, "0")[0]) for link, _ in links)
    if not (primitives or meshes) or mass <= 0:
        raise ValueError(f"link {name} needs a <collision> or <visual> shape and a positive <inertial><mass>.")
    if not meshes:
        if max(2 * shape.half_size.max() for shape in primitives) < MIN_SIZE_M:
            raise ValueError(f"link {name} has no shape of {MIN_SIZE_M:g} m or more. Lengths are in metres.")
        return Part(tuple(primitives), mass)
    solid = _solid(meshes, path, f"{path}: link {name}")
    files[role + SUFFIX] = solid.to_bytes()
    _refer(links, meshes[0].element, role + SUFFIX)
    meshed = Part(tuple(map(Shape.of_hull, solid.hulls)), mass, solid.surface).moved(meshes[0].pose)
    return Part((*primitives, *meshed.shapes), mass, meshed.surface)


def _solid(meshes: list[_Placed], path: Path, name: str) -> Solid:
    """All of a part's meshes as one, in the frame of the first, so that moving the part keeps its cached solid."""
    sources = [find_mesh(mesh.get("filename", ""), path) for mesh, _ in meshes]
    if [source.suffix for source in sources] == [SUFFIX]:
        return read_solid(sources[0])
    found = [_scaled(source, element) for source, (element, _) in zip(sources, meshes, strict=True)]
    to_first = geometry.invert(meshes[0].pose)
    others = [mesh.moved(geometry.compose(to_first, at.pose)) for mesh, at in zip(found[1:], meshes[1:], strict=True)]
    whole = Mesh.joined([found[0], *others])
    size, listed = np.ptp(whole.vertices, axis=0).max(), ", ".join(source.name for source in sources)
    if size > MAX_SIZE_M:
        raise InputError(
            f"{name}: the mesh {listed} is {size:.1f} m long, over {MAX_SIZE_M} m. Lengths are in metres; "
            'for a mesh in millimetres, give its <mesh> scale="0.001 0.001 0.001".'
        )
    if size < MIN_SIZE_M:
        raise InputError(f"{name}: the mesh {listed} is only {1000 * size:.2g} mm long. In metres it needs no scale.")
    return solid_of(whole, f"{name}, mesh {listed}")


def _scaled(source: Path, mesh: Element) -> Mesh:
    uniform = len(mesh.get("scale", "1").split()) == 1
    return read_mesh(source, numbers(mesh, "scale", 1 if uniform else 3, "1"))


def _refer(links: list[_Placed], kept: Element, filename: str) -> None:
    """Leave the links their primitives, and one mesh that stands for all that they had."""
    kept.attrib = {"filename": filename}
    for link, _ in links:
        used = link.findall("collision") or link.findall("visual")
        for holder in link.findall("collision") + link.findall("visual"):
            if holder not in used or holder.find("geometry/mesh") not in (None, kept):
                link.remove(holder)


def _primitive(placed: _Placed) -> Shape:
    solid = placed.element
    if solid.tag == "box":
        half_size = numbers(solid, "size", 3) / 2
    elif solid.tag == "cylinder":
        half_size = np.concatenate([numbers(solid, "radius", 1).repeat(2), numbers(solid, "length", 1) / 2])
    elif solid.tag == "sphere":
        half_size = numbers(solid, "radius", 1).repeat(3)
    else:
        raise ValueError(f"has a <{solid.tag}> shape. Build the object from boxes, cylinders, spheres and meshes.")
    if 2 * half_size.min() < _THINNEST_M:
        raise ValueError(f"a <{solid.tag}> has the size {solid.attrib}. Sizes are in metres, from {_THINNEST_M:g} up.")
    return Shape(solid.tag, half_size, placed.pose)


def _end(joint: Element, role: str) -> str:
    return str(child(joint, role).get("link"))
