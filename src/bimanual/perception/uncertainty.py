"""How well a state is known. An error is seven values in the world's axes: a shift, a turn, and the hinge's."""

import numpy as np

from bimanual import geometry

AXES = ("x", "y", "z", "about x", "about y", "about z", "hinge")
UNKNOWN = np.repeat([0.1, 1.0, 1.0], [3, 3, 1])
"""The standard deviation in a direction about which an image says nothing."""
SEEN = np.repeat([0.01, 0.05, 0.1], [3, 3, 1])
"""Above this, a direction counts as unseen."""
LOWER = np.tril_indices(7)
_MOUNTING = np.repeat([0.0015, 0.003, 0.003], [3, 3, 1])
"""What no number of pixels averages away: a camera's depth bias, and its pose in the cell."""
_NETWORK_ACROSS_M, _NETWORK_ALONG_M, _NETWORK_RAD = 0.004, 0.015, 0.06
"""Of a render-and-compare network on one part, across and along the line of sight, outliers apart.

They are about MegaPose's on LM-O. FoundationPose's own have not been measured here.
"""


def covariance_of(information: np.ndarray) -> np.ndarray:
    """Of one camera's estimate."""
    return np.linalg.inv(information + np.diag(UNKNOWN**-2)) + np.diag(_MOUNTING**2)


def network_information(sight: np.ndarray) -> np.ndarray:
    """6 x 6, of a part that lies at `sight` from the camera."""
    along = np.outer(sight, sight) / (sight @ sight)
    information = np.eye(6) / _NETWORK_RAD**2
    information[:3, :3] = along / _NETWORK_ALONG_M**2 + (np.eye(3) - along) / _NETWORK_ACROSS_M**2
    return information


def packed(covariance: np.ndarray) -> list[float]:
    """The lower triangle of its Cholesky factor, which stays a covariance however it is rounded."""
    return np.linalg.cholesky(covariance)[LOWER].round(6).tolist()


def unseen(covariance: np.ndarray) -> list[str]:
    return [axis for axis, blind in zip(AXES, covariance.diagonal() > SEEN**2, strict=True) if blind]


def difference(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The error that takes one state to another, batched."""
    change = target - source
    return np.concatenate([change[..., :3], geometry.turn(source[..., 3:7], target[..., 3:7]), change[..., 7:]], -1)


def shifted(state: np.ndarray, error: np.ndarray) -> np.ndarray:
    rotation = geometry.multiply(geometry.from_rotvec(error[..., 3:6]), state[..., 3:7])
    return np.concatenate([state[..., :3] + error[..., :3], rotation, state[..., 7:] + error[..., 6:]], -1)
