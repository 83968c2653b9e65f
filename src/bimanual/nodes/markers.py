"""What rviz shows of the task: one marker namespace for each thing that a user may want to hide."""

from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.control.messages import Directive, Status, Step
from bimanual.nodes.convert import WORLD, from_point, from_pose
from bimanual.perception.fusion import Fused
from bimanual.policies.pilot import Pilot
from bimanual.tasks.objects import BOX_EDGES

Colour = tuple[float, float, float, float]
VERDICT_COLOURS: dict[str, Colour] = {
    "accepted": (0.1, 0.8, 0.2, 1.0),
    "rejected": (0.9, 0.1, 0.1, 1.0),
    "unsure": (1.0, 0.7, 0.0, 1.0),
    "stale": (0.5, 0.5, 0.5, 1.0),
}
_GOAL, _GHOST, _FUSED = (0.2, 0.6, 1.0, 1.0), (0.2, 0.6, 1.0, 0.3), (0.85, 0.6, 0.3, 0.9)
_TARGET, _WHITE = (0.9, 0.3, 0.9, 1.0), (1.0, 1.0, 1.0, 1.0)
_SOLIDS = {"box": Marker.CUBE, "cylinder": Marker.CYLINDER, "sphere": Marker.SPHERE, "mesh": Marker.CUBE}
"""A hull shows as its box: its triangles would have to be sent again with every move."""
_EDGES = BOX_EDGES.ravel()
_LETTERS = 0.02, 0, 0.04
"""rviz takes x as the width of a space, which does not follow the letters' height."""


class Markers:
    """Markers are built once and then only moved: building a message costs more than sending it."""

    def __init__(self, cell: Cell, pilot: Pilot) -> None:
        self._cell, self._pilot = cell, pilot
        self._built: dict[tuple[str, int], Marker] = {}
        self._path = pilot.plan.goal[:: max(1, pilot.plan.steps // 60), :3]

    def draw(
        self, now: float, directive: Directive, fused: Fused | None, step: Step | None, status: Status | None
    ) -> list[Marker]:
        pilot, start = self._pilot, directive.start_pose
        time = directive.time_at(now) if directive.phase == "run" and not directive.cue else 0.0
        markers = [self._marker("goal_path", 0, Marker.LINE_STRIP, start, (0.003, 0, 0), _GOAL, self._path)]
        markers += self._solid("goal", pilot.goal(start, np.array(time)), _GHOST)
        if fused and (sighting := fused.pose or fused.consensus):
            markers += self._solid("fused", np.array(sighting.state), _FUSED)
        for name, camera in self._cell.cameras.items():
            verdict = fused.verdicts[name] if fused else "stale"
            colour, space = VERDICT_COLOURS[verdict], f"estimate_{name}"
            markers.append(self._marker(space, 2, Marker.TEXT_VIEW_FACING, camera.pose, _LETTERS, colour))
            markers[-1].text = f"{name}: {verdict}"
            if fused and name in fused.estimates:
                poses = pilot.item.part_poses(np.array(fused.estimates[name].state))
                for index, (part, pose) in enumerate(zip(pilot.item.parts, poses, strict=True)):
                    markers.append(
                        self._marker(space, index, Marker.LINE_LIST, pose, (0.002, 0, 0), colour, part.corners[_EDGES])
                    )
        if step and step.target:
            for side, wrist in enumerate(pilot.arms.wrists(np.reshape(step.target, (2, -1))[:, :6])):
                shaft = np.array([[0, 0, 0], [0, 0, 0.15]])
                markers.append(
                    self._marker("wrist_targets", side, Marker.ARROW, wrist, (0.01, 0.02, 0), _TARGET, shaft)
                )
        stop = status.stop if status else None
        colour = VERDICT_COLOURS["rejected"] if stop or not status else _WHITE
        above = geometry.pose_of((0, 0, 0.7))
        markers.append(self._marker("state", 0, Marker.TEXT_VIEW_FACING, above, _LETTERS, colour))
        state = "no command node" if not status else f"stopped: {stop}" if stop else status.state
        markers[-1].text = "\n".join([state + " (dry run)" * bool(status and status.dry_run), directive.text]).strip()
        return markers

    def _solid(self, space: str, state: np.ndarray, colour: Colour) -> list[Marker]:
        item = self._pilot.item
        shapes = [
            (pose, shape)
            for part, pose in zip(item.parts, item.part_poses(state), strict=True)
            for shape in part.shapes
        ]
        return [
            self._marker(
                space, index, _SOLIDS[shape.kind], geometry.compose(pose, shape.pose), 2 * shape.half_size, colour
            )
            for index, (pose, shape) in enumerate(shapes)
        ]

    def _marker(
        self, space: str, index: int, kind: int, pose: np.ndarray, scale: Any, colour: Colour, points: Any = ()
    ) -> Marker:
        if (space, index) not in self._built:
            x, y, z = map(float, scale)
            marker = Marker(ns=space, id=index, type=kind, scale=Vector3(x=x, y=y, z=z), lifetime=Duration(sec=1))
            marker.header.frame_id, marker.points = WORLD, [from_point(point) for point in points]
            self._built[space, index] = marker
        marker = self._built[space, index]
        marker.pose, marker.color = from_pose(pose), ColorRGBA(r=colour[0], g=colour[1], b=colour[2], a=colour[3])
        return marker
