"""A camera's estimate as ROS messages: the bottom part's pose, and the hinge's angle with the same stamp."""

from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import JointState

from bimanual.files import InputError
from bimanual.nodes.convert import WORLD, from_pose, named_values, seconds, to_pose
from bimanual.nodes.port import Port
from bimanual.perception import uncertainty
from bimanual.perception.fusion import Estimate, covariances_of

KINDS = {"pose": PoseWithCovarianceStamped, "hinge": JointState}
_HINGE_NAMES = "hinge", "confidence", "hinge_confidence"
_HINGE_ROW = tuple(f"covariance_{axis}" for axis in ("x", "y", "z", "rx", "ry", "rz", "hinge"))
_UNPAIRED = 8
"""How many messages of a camera may wait for their other half."""
_COMPLAIN_EVERY_S = 10.0


def from_estimate(estimate: Estimate | None) -> tuple[PoseWithCovarianceStamped, JointState]:
    """Without an estimate, the messages say that there is nothing to report."""
    pose = PoseWithCovarianceStamped()
    if estimate is None:
        return pose, JointState()
    values = [estimate.state[7], estimate.confidence, estimate.hinge_confidence]
    pose.pose.pose = from_pose(np.array(estimate.state))
    if estimate.spread:
        covariance = covariances_of([estimate])[0]
        pose.pose.covariance = covariance[:6, :6].ravel()
        values += covariance[6].tolist()
    hinge = named_values(estimate.stamp, (_HINGE_NAMES + _HINGE_ROW)[: len(values)], values)
    pose.header = hinge.header
    return pose, hinge


def to_estimate(pose: PoseWithCovarianceStamped, hinge: JointState) -> Estimate | None:
    """Another estimator may leave out the confidences, which are then 1, and either covariance."""
    if not hinge.name:
        return None
    if pose.header.frame_id != WORLD:
        raise InputError(f"its pose is in the frame '{pose.header.frame_id}'. Publish it in '{WORLD}'.")
    given = dict(zip(hinge.name, hinge.position, strict=False))
    if "hinge" not in given:
        raise InputError("its JointState has no position named 'hinge'.")
    estimate = Estimate(
        stamp=seconds(pose.header.stamp),
        state=[*to_pose(pose.pose.pose), given["hinge"]],
        confidence=given.get("confidence", 1.0),
        hinge_confidence=given.get("hinge_confidence", 1.0),
    )
    has_row = _HINGE_ROW[-1] in given
    if pose.pose.covariance.any() or has_row:
        covariance = covariances_of([estimate])[0]
        if pose.pose.covariance.any():
            covariance[:6, :6] = pose.pose.covariance.reshape(6, 6)
        if has_row:
            covariance[6] = covariance[:, 6] = [given.get(name, 0.0) for name in _HINGE_ROW]
        try:
            estimate.spread = uncertainty.packed(covariance)
        except np.linalg.LinAlgError:
            raise InputError("its covariance is not positive definite. Leave it all zero if it is unknown.") from None
    return estimate


def estimate_output(port: Port, camera: str) -> Callable[[Estimate | None], None]:
    outputs = [port.publisher(kind, port.topics.estimate(camera, half)) for half, kind in KINDS.items()]

    def publish(estimate: Estimate | None) -> None:
        for output, message in zip(outputs, from_estimate(estimate), strict=True):
            output(message)

    return publish


class EstimateInput:
    """Hands `handler` each of a camera's estimates once both halves have come, in whichever order."""

    def __init__(self, port: Port, camera: str, handler: Callable[[Estimate], None]) -> None:
        self._port, self._camera, self._handler = port, camera, handler
        self._waiting: dict[float, dict[type, Any]] = {}
        for half, kind in KINDS.items():
            port.listen(kind, port.topics.estimate(camera, half), self._on_half, foreign=True)

    def _on_half(self, message: PoseWithCovarianceStamped | JointState) -> None:
        stamp = seconds(message.header.stamp)
        halves = self._waiting.setdefault(stamp, {})
        halves[type(message)] = message
        try:
            if len(halves) == len(KINDS):
                del self._waiting[stamp]
                if estimate := to_estimate(*(halves[kind] for kind in KINDS.values())):
                    self._handler(estimate)
            elif len(self._waiting) > _UNPAIRED:
                del self._waiting[next(iter(self._waiting))]
                raise InputError("its pose and its hinge did not both come with one stamp.")
        except InputError as error:
            complaint = f"An estimate of camera {self._camera} is left out: {error}"
            self._port.log.warning(complaint, throttle_duration_sec=_COMPLAIN_EVERY_S)
