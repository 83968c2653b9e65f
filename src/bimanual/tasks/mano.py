"""Fingertips from the joint angles of MANO, on an average hand.

MANO's own model may not be passed on. These rounded figures put a fingertip within about a centimetre of it, which
is enough to tell where it touches.
"""

import numpy as np

from bimanual import geometry

# The right hand: index, middle, ring, little, thumb. From the wrist to the knuckle, two bones, then on to the pad.
_BONES_MM = np.array(
    [
        [[-80, -5, 19], [-30, 4, 2], [-20, -1, 0], [-16, -1, 0]],
        [[-86, -1, -3], [-28, 2, -5], [-21, -1, -4], [-17, 0, -3]],
        [[-75, -4, -25], [-25, 2, -5], [-22, -2, -7], [-15, 0, -5]],
        [[-63, -9, -39], [-15, 0, -12], [-15, -1, -9], [-11, 0, -7]],
        [[-22, -15, 24], [-18, 1, 22], [-20, -5, 14], [-17, -3, 15]],
    ]
)
_RELAXED = np.array(
    [
        [[0.1, -0.05, 0.4], [0.1, 0.05, 0.75], [-0.1, 0.1, 0.2]],
        [[-0.1, -0.05, 0.55], [-0.15, -0.05, 0.7], [0, 0.1, 0.35]],
        [[-0.15, 0.1, 0.65], [-0.3, 0.05, 0.65], [-0.2, 0.15, 0.35]],
        [[-0.45, 0.2, 0.6], [-0.2, 0.05, 0.5], [-0.35, 0.05, 0.1]],
        [[0.85, -0.3, 0.1], [-0.5, -0.05, -0.05], [0.55, -0.05, 0.3]],
    ]
)
"""ARCTIC's angles count from a relaxed hand."""
_FINGERS = [0, 1, 3, 2, 4]
"""MANO has the little finger before the ring finger."""
_MIRRORS = np.array([[[1, 1, 1]], [[-1, 1, 1]]])


def fingertips(poses: np.ndarray) -> np.ndarray:
    """From both hands' (frames, 2, 45) angles to (frames, 2, 5, 3) points about the wrists, in MANO's axes."""
    # A mirror keeps the part of a rotation vector that is across it, and reverses the rest.
    flips = (_MIRRORS * _MIRRORS[..., :1])[:, None]
    turns = geometry.from_rotvec(poses.reshape(-1, 2, 5, 3, 3)[:, :, _FINGERS] * flips + _RELAXED)
    tips = np.zeros(3)
    for joint in (2, 1, 0):
        tips = geometry.rotate(turns[..., joint, :], tips + _BONES_MM[:, joint + 1] / 1000)
    return (tips + _BONES_MM[:, 0] / 1000) * _MIRRORS
