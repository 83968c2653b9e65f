"""URDF as XML: its spelling, and the numbers in it. A fault is a ValueError that does not name the file."""

from collections import Counter
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from bimanual import geometry
from bimanual.files import resembles

_CHILDREN = {
    "robot": ("link", "joint"),
    "link": ("inertial", "collision", "visual"),
    "inertial": ("mass", "origin", "inertia"),
    "collision": ("origin", "geometry"),
    "visual": ("origin", "geometry"),
    "geometry": ("box", "cylinder", "sphere", "mesh"),
    "joint": ("parent", "child", "origin", "axis", "limit", "dynamics"),
}
_REPEATED = ("link", "joint", "collision", "visual")
_ATTRIBUTES = {
    "origin": ("xyz", "rpy"),
    "axis": ("xyz",),
    "mass": ("value",),
    "limit": ("lower", "upper", "effort", "velocity"),
    "dynamics": ("damping", "friction"),
    "mesh": ("filename", "scale"),
}
"""Of the elements in which one may be left out."""
_LARGEST = 1e6


def parse(content: bytes) -> Element:
    try:
        robot = fromstring(content.lstrip())
    except (ParseError, LookupError) as error:
        raise ValueError(f"not valid XML: {error}. If that place looks right, save the file as UTF-8.") from None
    namespace = robot.tag[: robot.tag.rfind("}") + 1]
    for element in robot.iter():
        element.tag = element.tag.removeprefix(namespace)
        if "xacro" in element.tag:
            raise ValueError("has xacro elements. Expand them first: xacro FILE > object.urdf")
    if robot.tag != "robot":
        raise ValueError(f"its root is <{robot.tag}>. Give a URDF, whose root is <robot>.")
    _check_spelling(robot, "")
    return robot


def _check_spelling(element: Element, within: str) -> None:
    """Other tools add elements and attributes, so only one that looks like a slip is refused. ROS ignores those too."""
    within = f"{element.tag} '{element.get('name')}': " if element.tag in _CHILDREN["robot"] else within
    known, counts = _CHILDREN.get(element.tag, ()), Counter(each.tag for each in element)
    for names, allowed in ((counts, known), (element.attrib, _ATTRIBUTES.get(element.tag, ()))):
        for name in names:
            alike = [each for each in allowed if abs(len(each) - len(name)) < 3]  # not SDF's <self_collision>
            if name not in allowed and (meant := resembles(name, alike, 0.66)):
                raise ValueError(f"{within}<{element.tag}> has an unknown '{name}'. Did you mean '{meant}'?")
    if element.tag == "origin" and (others := sorted(element.attrib.keys() - {"xyz", "rpy"})):
        raise ValueError(f"{within}an <origin> has '{others[0]}'. Give only xyz and rpy.")
    if element.tag == "geometry" and len(element) > 1:
        raise ValueError(f"{within}a <geometry> has {len(element)} shapes. Give each its own <collision>.")
    for each in element:
        if each.tag in known:
            if counts[each.tag] > 1 and each.tag not in _REPEATED:
                raise ValueError(f"{within}<{each.tag}> is given twice in one <{element.tag}>. Keep one.")
            _check_spelling(each, within)


def child(element: Element, path: str) -> Element:
    found = element.find(path)
    if found is None:
        raise ValueError(f"a <{element.tag}> lacks its <{path.removesuffix('/*')}>. Add it.")
    return found


def numbers(element: Element | None, key: str, count: int, default: str = "") -> np.ndarray:
    text = default if element is None else element.get(key, default)
    try:
        values = np.array(text.split(), dtype=float)
    except ValueError:
        values = np.empty(0)
    if len(values) != count or not (np.abs(values) < _LARGEST).all():
        given = f'<{getattr(element, "tag", "")} {key}="{text}">'
        raise ValueError(
            f"{given} should be {count} number(s) under a million, with decimal points and spaces between."
        )
    return values


def origin(element: Element) -> np.ndarray:
    xyz, rpy = (numbers(element.find("origin"), key, 3, "0 0 0") for key in ("xyz", "rpy"))
    if np.abs(rpy).max() > 2 * np.pi + 0.01:
        raise ValueError(f"a <{element.tag}> has the rpy {rpy.tolist()}, over a turn. Angles are in radians.")
    return geometry.pose_of(xyz, rpy)
