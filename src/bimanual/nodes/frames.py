"""The cameras and the object in TF, beside the robots' frames from robot_state_publisher."""

from collections.abc import Mapping

import numpy as np
from geometry_msgs.msg import Transform, TransformStamped, Vector3
from tf2_msgs.msg import TFMessage

from bimanual.nodes.convert import WORLD, from_pose, optical_frame, to_stamp
from bimanual.nodes.port import Port

_PARTS = "object_bottom", "object_top"


class Frames:
    def __init__(self, port: Port) -> None:
        self._publish = port.publisher(TFMessage, port.topics.own("tf"))
        cameras = {optical_frame(port.cell, name): camera.pose for name, camera in port.cell.cameras.items()}
        port.publisher(TFMessage, port.topics.own("tf_static"), latched=True)(_in_the_world(port.now, cameras))
        self._stamp = 0.0

    def place_object(self, stamp: float, part_poses: np.ndarray) -> None:
        """TF warns of a stamp that it has had before."""
        if stamp != self._stamp:
            self._stamp = stamp
            self._publish(_in_the_world(stamp, dict(zip(_PARTS, part_poses, strict=True))))


def _in_the_world(stamp: float, poses: Mapping[str, np.ndarray]) -> TFMessage:
    transforms = []
    for frame, values in poses.items():
        pose = from_pose(values)
        shift = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
        transform = TransformStamped(
            child_frame_id=frame, transform=Transform(translation=shift, rotation=pose.orientation)
        )
        transform.header.stamp, transform.header.frame_id = to_stamp(stamp), WORLD
        transforms.append(transform)
    return TFMessage(transforms=transforms)
