"""A hinged object: two parts and one revolute joint.

Its state is eight values: the bottom part's pose, then the hinge angle. The bottom part's frame has the root
link's axes and lies under the middle of that link, so that the object at rest has the identity pose.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, join, like, namespace
from bimanual.tasks.solids import Mesh

URDF = "object.urdf"
BOX_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], dtype=float)
BOX_EDGES = np.array([pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1])


@dataclass(frozen=True)
class Shape:
    kind: str
    """`box`, `cylinder` (along z), `sphere` or `mesh`, which is convex."""
    half_size: np.ndarray
    """With `pose`, a box around the shape."""
    pose: np.ndarray
    hull: Mesh | None = None
    """Of a `mesh`, in the frame of `pose`."""

    @staticmethod
    def of_hull(hull: Mesh) -> "Shape":
        """Its box lies along its principal axes, or along the mesh's if that is tighter."""
        principal = np.linalg.eigh(np.cov(hull.vertices.T))[1]
        frames = np.eye(3), principal * np.sign(np.linalg.det(principal))
        axes = min(frames, key=lambda axes: np.ptp(hull.vertices @ axes, axis=0).prod())
        low, high = (hull.vertices @ axes).min(0), (hull.vertices @ axes).max(0)
        pose = join(axes @ (low + high) / 2, geometry.from_matrix(axes))
        return Shape("mesh", (high - low) / 2, pose, hull.moved(geometry.invert(pose)))

    @property
    def bounds(self) -> np.ndarray:
        if self.hull:
            vertices = self.hull.moved(self.pose).vertices
            return np.array([vertices.min(0), vertices.max(0)])
        axes = geometry.to_matrix(self.pose[3:]) * self.half_size
        round_axes = {"box": 0, "cylinder": 2, "sphere": 3}[self.kind]
        reach = np.linalg.norm(axes[:, :round_axes], axis=1) + np.abs(axes[:, round_axes:]).sum(1)
        return self.pose[:3] + np.array([-reach, reach])

    @property
    def volume(self) -> float:
        if self.hull:
            return self.hull.volume
        return {"box": 8.0, "cylinder": 2 * np.pi, "sphere": 4 * np.pi / 3}[self.kind] * self.half_size.prod()

    def mesh(self) -> Mesh:
        """In the part's frame."""
        if self.hull:
            return self.hull.moved(self.pose)
        from trimesh import creation  # half a second that the control nodes need not spend

        if self.kind == "box":
            solid = creation.box(2 * self.half_size)
        elif self.kind == "cylinder":
            solid = creation.cylinder(self.half_size[0], 2 * self.half_size[2], sections=32)
        else:
            solid = creation.icosphere(3, self.half_size[0])
        return Mesh(np.array(solid.vertices), np.array(solid.faces)).moved(self.pose)


@dataclass(frozen=True)
class Part:
    shapes: tuple[Shape, ...]
    """What physics sees."""
    mass: float
    """Spread evenly over the shapes' volume."""
    surface: Mesh | None = None
    """What cameras see in place of the hulls among the shapes."""

    @cached_property
    def bounds(self) -> np.ndarray:
        corners = np.concatenate([shape.bounds for shape in self.shapes])
        return np.array([corners.min(0), corners.max(0)])

    @property
    def corners(self) -> np.ndarray:
        low, high = self.bounds
        return (low + high) / 2 + BOX_CORNERS * (high - low) / 2

    @cached_property
    def centre(self) -> np.ndarray:
        """Of mass. A hull's counts as in the middle of its box."""
        return np.average([s.pose[:3] for s in self.shapes], axis=0, weights=[s.volume for s in self.shapes])

    def mesh(self) -> Mesh:
        """The true surface."""
        primitives = [shape.mesh() for shape in self.shapes if not shape.hull]
        return Mesh.joined([*primitives, self.surface] if self.surface else primitives)

    def moved(self, pose: np.ndarray) -> "Part":
        shapes = tuple(replace(shape, pose=geometry.compose(pose, shape.pose)) for shape in self.shapes)
        return Part(shapes, self.mass, self.surface.moved(pose) if self.surface else None)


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
    name: str
    """The URDF's own."""
    files: dict[str, bytes]
    """By name: a URDF and all that it refers to, from which this object loads without mesh tools."""

    @property
    def urdf(self) -> bytes:
        return self.files[URDF]

    @property
    def parts(self) -> tuple[Part, Part]:
        return self.bottom, self.top

    @property
    def mass(self) -> float:
        return self.bottom.mass + self.top.mass

    @property
    def resizes(self) -> bool:
        """Whether simulated worlds can each have it in another size. All worlds share one copy of a mesh."""
        return not any(shape.hull for part in self.parts for shape in part.shapes)

    @property
    def rest(self) -> np.ndarray:
        return np.array([*geometry.IDENTITY, np.clip(0.0, *self.hinge_limits)])

    @cached_property
    def centre(self) -> np.ndarray:
        """Of mass, at rest."""
        return self.centre_at(self.rest[7])

    def centre_at(self, hinge: float) -> np.ndarray:
        """Of mass, in the bottom part's frame."""
        top = geometry.transform(self.top_pose(np.append(geometry.IDENTITY, hinge)), self.top.centre)
        return (self.bottom.mass * self.bottom.centre + self.top.mass * top) / self.mass

    @cached_property
    def size(self) -> np.ndarray:
        """Of the box around the object at rest."""
        top = geometry.transform(self.top_pose(self.rest), self.top.corners)
        return np.ptp(np.concatenate([self.bottom.corners, top]), axis=0)

    @property
    def longest_dimension(self) -> float:
        return float(self.size.max())

    def stays_open(self, states: np.ndarray) -> np.ndarray:
        """Whether the hinge's friction holds the top where it is, with a margin for a heavier or tilted one."""
        moment = 9.81 * self.top.mass * np.cross(self.hinge_axis, self.top.centre)
        torque = geometry.rotate(self.top_pose(states)[..., 3:], moment)[..., 2]
        return 1.3 * np.abs(torque) + 0.1 * np.linalg.norm(moment) < self.hinge_friction

    def top_pose(self, state: Array) -> Array:
        hinge = geometry.compose(state[..., :7], like(self.hinge_pose, state))
        swing = geometry.from_rotvec(state[..., 7:] * like(self.hinge_axis, state))
        return join(hinge[..., :3], geometry.multiply(hinge[..., 3:], swing))

    def part_poses(self, state: Array) -> Array:
        """Bottom, then top."""
        return namespace(state).stack([state[..., :7], self.top_pose(state)], axis=-2)
