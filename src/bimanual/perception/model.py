"""An object's surface as the tracker uses it."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import trimesh

from bimanual import geometry
from bimanual.tasks.objects import BOX_CORNERS, HingedObject
from bimanual.tasks.solids import Mesh

_CREASE_RAD = 0.5
"""Faces that meet at less than this are facets of one curved surface."""
_SAMPLES, _MIN_SAMPLES = 400, 100
_NO_HINGE = np.array([0.0, 0, 0, 0, 0, 1, 0, 0])


class Model:
    """One or two parts, in the bottom part's frame at a hinge angle of 0."""

    def __init__(self, meshes: list[Mesh], hinge: np.ndarray = _NO_HINGE) -> None:
        """`hinge` is a point on the axis, the axis, and the two limits."""
        self.hinge = hinge
        self.parts = parts = [trimesh.Trimesh(*mesh) for mesh in meshes]
        whole: Any = trimesh.Trimesh(*Mesh.joined([Mesh(part.vertices, part.faces) for part in parts]), process=False)
        self.vertices, self.faces = np.array(whole.vertices), np.array(whole.faces)
        self.first_top_vertex, self.first_top_face = len(parts[0].vertices), len(parts[0].faces)
        self.normals = _corner_normals(whole)
        self.edges = np.column_stack([whole.face_adjacency_edges, whole.face_adjacency])[
            whole.face_adjacency_angles > 1e-3
        ]
        """Rows of two vertices and two faces. Each may be an outline from some side."""
        boxes = np.array([part.bounds for part in (parts[0], parts[-1])])
        self.corners = boxes.mean(1)[:, None] + BOX_CORNERS * np.diff(boxes, axis=1) / 2
        self.centre = whole.bounds.mean(0)
        self.radius = float(np.linalg.norm(whole.extents) / 2)
        self.size = float(np.sqrt(whole.extents @ np.roll(whole.extents, 1) / 2))
        """The side of a square that is as large as its box looks on average."""
        swing = np.linalg.norm(np.cross(self.corners[1] - hinge[:3], hinge[3:6]), axis=1).max()
        self.levers = np.array([1.0] * 3 + [self.radius] * 3 + [swing])
        """How far its points go for a unit of each of the seven motions."""

    @classmethod
    def of(cls, item: HingedObject) -> Self:
        axis = geometry.rotate(item.hinge_pose[3:], item.hinge_axis)
        hinge = np.concatenate([item.hinge_pose[:3], axis, item.hinge_limits])
        return cls([item.bottom.mesh(), item.top.mesh().moved(item.hinge_pose)], hinge)

    @cached_property
    def samples(self) -> np.ndarray:
        """Rows of a point, its normal, the distance to its neighbours, and its part."""
        rows, area = [], sum(part.area for part in self.parts)
        for index, part in enumerate(self.parts):
            count = max(_MIN_SAMPLES, round(_SAMPLES * part.area / area))
            points, faces, *_ = trimesh.sample.sample_surface(part, count, seed=0)
            facts = np.tile([np.sqrt(part.area / count), index], (count, 1))
            rows.append(np.column_stack([points, part.face_normals[faces], facts]))
        return np.concatenate(rows)


def _corner_normals(mesh: Any) -> np.ndarray:
    """(faces, 3, 3), smooth across facets. With the facets' own normals a round part would seem to show its spin."""
    smooth = mesh.face_adjacency[mesh.face_adjacency_angles < _CREASE_RAD]
    patches = trimesh.graph.connected_component_labels(smooth, len(mesh.faces)).astype(int)
    shared = np.unique((mesh.faces * len(patches) + patches[:, None]).ravel(), return_inverse=True)[1].reshape(-1, 3)
    sums = np.zeros((shared.max() + 1, 3))
    np.add.at(sums, shared, mesh.face_angles[..., None] * mesh.face_normals[:, None])
    return trimesh.unitize(sums)[shared]
