"""The built-in tracker on rendered sequences, beside Open3D's ICP. Times are a process's CPU time on one core."""

import os
import time
from pathlib import Path

import numpy as np

from benchmarks import SEED, Figures
from benchmarks.peers import ICP, IcpSettings, PartIcp
from benchmarks.sequences import RATE_HZ, Course, course, frames
from bimanual import geometry
from bimanual.cell.config import Cell, load_cell
from bimanual.perception.camera import FEMTO_BOLT, Intrinsics
from bimanual.perception.fusion import Estimate, Fusion
from bimanual.perception.model import Model
from bimanual.perception.sight import Sight
from bimanual.perception.surroundings import JointHistory, Surroundings
from bimanual.perception.tracker import MARGIN_M, Tracker
from bimanual.tasks import metric
from bimanual.tasks.task import builtin_tasks

UNBINNED = Intrinsics(640, 576, 504.0, 504.0, 319.5, 287.5)
_COVERED_S = ((1.2, 2.4), (3.2, 4.0), (6.8, 8.0))
"""While the object is carried, and in most tasks while its hinge swings."""
_SHEET_M = 0.55
_RECOVERED, _ICP_LOST = np.array([0.005, 0.03, 0.05]), np.array([0.03, 0.3, 0.3])


class Ours:
    def __init__(self, cell: Cell, path: Course) -> None:
        self._path, self._trackers = path, {name: Tracker(cell, path.item, name) for name in cell.cameras}
        self._fusion, self._joints = (
            Fusion(list(cell.cameras), 1 / RATE_HZ, 0.0, path.item.hinge_limits),
            JointHistory(),
        )
        self._hint: np.ndarray | None = None
        self.seconds, self.errors, self.flagged = list[float](), list[np.ndarray](), 0

    def step(self, index: int, depths: dict[str, np.ndarray], camera: Intrinsics) -> None:
        """As in the graph, the newest joint angles are a frame old."""
        now, estimates = index / RATE_HZ, {}
        for name, tracker in self._trackers.items():
            began = time.process_time()
            estimates[name] = tracker.track(depths[name], camera, self._hint, self._joints.at(now)).at(now)
            self.seconds.append(time.process_time() - began)
        self._joints.add(now, self._path.joints[index])
        fused = self._fusion.fuse(now, estimates, None)
        self._hint, self.flagged = (
            np.array(fused.consensus.state) if fused.consensus else None,
            self.flagged + bool(fused.unseen),
        )
        self.errors.append(
            np.full(3, np.inf) if self._hint is None else metric.errors(self._hint, self._path.states[index])
        )


class Peer:
    """It gets our crop with the robots and the table taken out, and our fusion, all untimed.

    It starts at the true state, and is put back there whenever it is lost.
    """

    def __init__(self, cell: Cell, path: Course, settings: IcpSettings) -> None:
        model, self._path, self._state = Model.of(path.item), path, path.states[0]
        self._icp, self._fusion = PartIcp(model, settings), Fusion(list(cell.cameras), 1 / RATE_HZ, 0.0)
        self._cameras = {
            name: (each.pose, Sight(model, each.pose), Surroundings(cell, each.pose))
            for name, each in cell.cameras.items()
        }
        self.seconds, self.errors, self.restarts = list[float](), list[np.ndarray](), 0

    def step(self, index: int, depths: dict[str, np.ndarray], camera: Intrinsics) -> None:
        estimates, truth = {}, self._path.states[index]
        for name, (world_from_camera, sight, surroundings) in self._cameras.items():
            start = sight.placed(self._state)
            view = sight.view(depths[name], camera, start, MARGIN_M)
            surroundings.move(self._path.joints[index])
            surroundings.mask(view)
            points, began = surroundings.foreground(view), time.process_time()
            pose, angle = self._icp.track(points, start.poses)
            self.seconds.append(time.process_time() - began)
            state = [*geometry.compose(world_from_camera, geometry.from_homogeneous(pose)), angle]
            estimates[name] = Estimate(stamp=index / RATE_HZ, state=state, confidence=1.0, hinge_confidence=1.0)
        if consensus := self._fusion.fuse(index / RATE_HZ, estimates, None).consensus:
            self._state = np.array(consensus.state)
        self.errors.append(metric.errors(self._state, truth))
        if metric.breached(self.errors[-1], _ICP_LOST):
            self._state, self.restarts = truth, self.restarts + 1
            self._fusion.forget()


def tracker(folder: Path) -> Figures:
    """At 640x576, beside ICP. The environment variable TASKS picks some objects by name."""
    return _each_object(UNBINNED, ICP)


def binned(folder: Path) -> Figures:
    """At 320x288, as the simulated cell runs."""
    return _each_object(FEMTO_BOLT, {})


def _each_object(camera: Intrinsics, peers: dict[str, IcpSettings]) -> Figures:
    cell, figures = load_cell(), {}
    for name in os.environ.get("TASKS", "").split() or builtin_tasks():
        seed = SEED + builtin_tasks().index(name)
        path, rng = course(cell, name, seed), np.random.default_rng(seed)
        ours, covered = Ours(cell, path), Ours(cell, path)
        others = {label: Peer(cell, path, settings) for label, settings in peers.items()}
        sheet = (_SHEET_M + 0.002 * rng.standard_normal((camera.height, camera.width))).astype(np.float32)
        for index, images in enumerate(frames(cell, path, camera, seed)):
            depths = {key: image * np.float32(0.001) for key, image in images.items()}
            for each in (ours, *others.values()):
                each.step(index, depths, camera)
            hidden = any(start <= index / RATE_HZ < end for start, end in _COVERED_S)
            covered.step(index, dict.fromkeys(depths, sheet) if hidden else depths, camera)
        good = ~metric.breached(np.array(covered.errors), _RECOVERED)
        spans = np.rint(np.multiply(_COVERED_S, RATE_HZ)).astype(int)
        figures[name] = _summary(ours) | {
            "frames_without_consensus": int(np.isinf(ours.errors).any(1).sum()),
            "frames_with_an_unseen_axis": ours.flagged,
            "recovery_s": round(max(np.append(good[end:], True).argmax() + 1 for _, end in spans) / RATE_HZ, 3),
            "consensus_while_covered": sum(int(np.isfinite(covered.errors[a:b]).any(1).sum()) for a, b in spans),
            **{label: _summary(each) | {"restarts": each.restarts} for label, each in others.items()},
        }
    return figures


def _summary(run: Ours | Peer) -> Figures:
    """Errors are over every frame and direction, flagged or not. A frame without a consensus counts as infinite."""
    milliseconds, errors = 1000 * np.array(run.seconds), np.quantile(run.errors, 0.95, axis=0, method="higher")
    return {
        "mean_ms": round(milliseconds.mean(), 2),
        "p95_ms": round(np.quantile(milliseconds, 0.95), 2),
        "error_p95": dict(zip(metric.ERRORS, errors.round(4).tolist(), strict=True)),
    }
