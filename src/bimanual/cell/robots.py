"""Published figures of the UR10e and the Shadow Dexterous Hand, and the order of their joints.

Arrays over the robots have an axis of two sides, right first. A side has 30 joints and 26 motors, the arm's six first.
"""

from dataclasses import dataclass
from math import pi, radians

import numpy as np

from bimanual.arrays import Array, clip, like, namespace

Vector = tuple[float, float, float]

SIDES = ("right", "left")
WRIST_PAST_MOUNT_M = 0.213


@dataclass(frozen=True)
class Capsule:
    start: Vector
    end: Vector
    radius: float


@dataclass(frozen=True)
class Block:
    centre: Vector
    size: Vector


@dataclass(frozen=True)
class Link:
    """A link with the revolute joint that carries it."""

    name: str
    parent: str
    joint: str
    position: Vector
    axis: Vector
    limits: tuple[float, float]
    effort: float
    speed: float
    stiffness: float
    """Of the simulated position servo, in N m / rad."""
    mass: float
    centre: Vector
    inertia: Vector
    shapes: tuple[Capsule | Block, ...] = ()
    rpy: Vector = (0.0, 0.0, 0.0)


_X, _Y, _Z, _ORIGIN, _TURN = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0), (-2 * pi, 2 * pi)

# Lengths, limits and masses: Universal_Robots_ROS2_Description. Capsules enclose the housings.
# fmt: off
ARM = (
    Link("shoulder", "base", "shoulder_pan_joint", (0, 0, 0.1807), _Z, _TURN, 330, radians(120), 30000,
         7.369, (0.021, -0.027, 0), (0.03408, 0.02156, 0.03529),
         (Capsule((0, 0, -0.08), (0, 0, 0.02), 0.08),)),
    Link("upper_arm", "shoulder", "shoulder_lift_joint", _ORIGIN, _Z, _TURN, 330, radians(120), 30000,
         13.051, (-0.2327, 0, 0.158), (0.02814, 0.77068, 0.76943),
         (Capsule((0, 0, 0.1), (0, 0, 0.19), 0.08), Capsule((0, 0, 0.176), (-0.6127, 0, 0.176), 0.06)),
         (pi / 2, 0, 0)),
    Link("forearm", "upper_arm", "elbow_joint", (-0.6127, 0, 0), _Z, (-pi, pi), 150, pi, 20000,
         3.989, (-0.33155, 0, 0.068), (0.01014, 0.30928, 0.30646),
         (Capsule((0, 0, 0.05), (0, 0, 0.18), 0.06), Capsule((0, 0, 0.039), (-0.57155, 0, 0.039), 0.045))),
    Link("wrist_1", "forearm", "wrist_1_joint", (-0.57155, 0, 0.17415), _Z, _TURN, 54, pi, 8000,
         2.1, (0, -0.018, 0.007), (0.00296, 0.00258, 0.00222),
         (Capsule((0, 0, -0.14), (0, 0, 0), 0.05),)),
    Link("wrist_2", "wrist_1", "wrist_2_joint", (0, -0.11985, 0), _Z, _TURN, 54, pi, 8000,
         1.98, (0, 0.018, -0.007), (0.00296, 0.00258, 0.00222),
         (Capsule((0, 0, -0.13), (0, 0, 0), 0.046), Capsule((0, -0.015, 0), (0, 0.07, 0), 0.046)),
         (pi / 2, 0, 0)),
    Link("wrist_3", "wrist_2", "wrist_3_joint", (0, 0.11655, 0), _Z, _TURN, 54, pi, 8000,
         0.615, (0, 0, -0.026), (0.0004, 0.00041, 0.00034), (), (-pi / 2, 0, 0)),
)
# fmt: on

FOREARM_MASS, FOREARM_CENTRE, FOREARM_INERTIA = 3.0, (0.0, 0.0, 0.09), (0.0138, 0.0138, 0.00744)
FOREARM_SHAPES = (Capsule((0, 0, 0.04), (0, 0, 0.125), 0.0675), Capsule((0, -0.005, 0.16), (0, -0.01, 0.2), 0.032))


def _phalanx(
    name: str,
    parent: str,
    joint: str,
    position: Vector,
    axis: Vector,
    limits: tuple[float, float],
    mass: float,
    *,
    span: tuple[float, float] = (0.0, 0.0),
    radius: float = 0.0,
    effort: float = 2.0,
    full_drive: float,
    rpy: Vector = _ORIGIN,
) -> Link:
    """A finger link along its z axis, with the inertia of a rod. Without a radius it lies inside its neighbours.

    Its servo gives all of `effort` at an error of `full_drive` radians.
    """
    stiffness = effort / full_drive
    length, girth = span[1] - span[0] + 2 * radius, radius or 0.009
    across = mass * (3 * girth**2 + length**2) / 12
    shapes = (Capsule((0, 0, span[0]), (0, 0, span[1]), radius),) if radius else ()
    centre, inertia = (0, 0, sum(span) / 2), (across, across, mass * girth**2 / 2)
    return Link(name, parent, joint, position, axis, limits, effort, 2.0, stiffness, mass, centre, inertia, shapes, rpy)


# fmt: off
def _finger(name: str, parent: str, position: Vector, spread: float) -> tuple[Link, ...]:
    joint = name.upper()
    return (
        _phalanx(f"{name}knuckle", parent, f"{joint}J4", position, (0, spread, 0), (-0.349, 0.349), 0.008,
                 full_drive=0.07),
        _phalanx(f"{name}proximal", f"{name}knuckle", f"{joint}J3", _ORIGIN, _X, (-0.262, 1.571), 0.03,
                 span=(0.005, 0.045), radius=0.009, full_drive=0.102),
        _phalanx(f"{name}middle", f"{name}proximal", f"{joint}J2", (0, 0, 0.045), _X, (0, 1.571), 0.017,
                 span=(0, 0.025), radius=0.009, full_drive=0.085),
        _phalanx(f"{name}distal", f"{name}middle", f"{joint}J1", (0, 0, 0.025), _X, (0, 1.571), 0.013,
                 span=(0.006, 0.0245), radius=0.0075, full_drive=0.085),
    )


# The right hand: fingers along z, the palm facing -y, the thumb at +x. Lengths and ranges: Shadow Robot's description.
# Efforts are that description's too, but WRJ1 gets WRJ2's 10 N m and not the 30 that it lists. The errors at full drive
# are the medians over the 125 hands in Shadow's sr_hand_config. Masses: MuJoCo Menagerie.
HAND = (
    Link("wrist", "forearm", "WRJ2", (0, -0.01, 0.21301), _Y, (-0.489, 0.174), 10, 2.0, 10 / 0.067,
         0.1, (0, 0, 0.029), (3.5e-5, 6.4e-5, 4.38e-5), (Capsule((-0.022, 0, 0.026), (0.026, 0, 0.026), 0.014),)),
    Link("palm", "wrist", "WRJ1", (0, 0, 0.034), _X, (-0.698, 0.489), 10, 2.0, 10 / 0.085,
         0.3, (0, 0, 0.035), (3.581e-4, 5.287e-4, 1.91e-4), (Block((0.011, 0, 0.04), (0.062, 0.024, 0.1)),)),
    *_finger("ff", "palm", (0.033, 0, 0.095), -1),
    *_finger("mf", "palm", (0.011, 0, 0.099), -1),
    *_finger("rf", "palm", (-0.011, 0, 0.095), 1),
    _phalanx("lfmetacarpal", "palm", "LFJ5", (-0.033, 0, 0.02071), (0.573576, 0, 0.819152), (0, 0.785), 0.03,
             span=(-0.015, 0.055), radius=0.011, full_drive=0.072),
    *_finger("lf", "lfmetacarpal", (0, 0, 0.06579), 1),
    _phalanx("thbase", "palm", "THJ5", (0.034, -0.00858, 0.029), (0, 0, -1), (-1.047, 1.047), 0.01,
             effort=5, full_drive=0.109, rpy=(0, pi / 4, 0)),
    _phalanx("thproximal", "thbase", "THJ4", _ORIGIN, _X, (0, 1.222), 0.04,
             span=(0, 0.038), radius=0.012, effort=3, full_drive=0.094),
    _phalanx("thhub", "thproximal", "THJ3", (0, 0, 0.038), _X, (-0.209, 0.209), 0.005, full_drive=0.055),
    _phalanx("thmiddle", "thhub", "THJ2", _ORIGIN, (0, -1, 0), (-0.698, 0.698), 0.02,
             span=(0.003, 0.03), radius=0.01, full_drive=0.082),
    _phalanx("thdistal", "thmiddle", "THJ1", (0, 0, 0.032), _X, (-0.262, 1.571), 0.017,
             span=(0.006, 0.026), radius=0.009, effort=1, full_drive=0.091, rpy=(0, 0, -pi / 2)),
)
# fmt: on

FINGERTIPS = ("ffdistal", "mfdistal", "rfdistal", "lfdistal", "thdistal")
FINGERTIP_OFFSET = (0.0, 0.0, 0.026)
COUPLED_FINGERS = ("FF", "MF", "RF", "LF")
"""On these, one motor named J0 drives J1 + J2, and a loopback tendon keeps J1 <= J2."""

ARM_JOINTS = tuple(link.joint for link in ARM)
HAND_JOINTS = tuple(link.joint for link in HAND)


def _motor_of(joint: str) -> str:
    return f"{joint[:2]}J0" if joint[:2] in COUPLED_FINGERS and joint[-1] in "12" else joint


JOINTS = ARM_JOINTS + HAND_JOINTS
MOTORS = tuple(dict.fromkeys(map(_motor_of, JOINTS)))
HAND_MOTORS = MOTORS[6:]
SERVOS = tuple(next(link for link in ARM + HAND if _motor_of(link.joint) == motor) for motor in MOTORS)
"""The link that each motor drives first."""

JOINTS_TO_MOTORS = np.array([[float(_motor_of(joint) == motor) for motor in MOTORS] for joint in JOINTS])
COUPLED_JOINTS = np.array([[JOINTS.index(f"{finger}J{number}") for number in (1, 2)] for finger in COUPLED_FINGERS])
"""The places of J1 and J2 among `JOINTS`, for each coupled finger."""
EVEN_SPLIT = (JOINTS_TO_MOTORS / JOINTS_TO_MOTORS.sum(0)).T
"""From motors to joints where J1 = J2, as in a finger that presses with its pad."""
_J1_TO_J2 = np.zeros((len(JOINTS), len(JOINTS)))
_J1_TO_J2[COUPLED_JOINTS[:, :1], COUPLED_JOINTS] = -1.0, 1.0

JOINT_LIMITS = np.array([link.limits for link in ARM + HAND]).T
MOTOR_LIMITS = JOINT_LIMITS @ JOINTS_TO_MOTORS
MOTOR_SPEEDS = np.array([link.speed for link in SERVOS])
ARM_ACCELERATIONS = np.array([4.0, 3.0, 3.0, 7.0, 7.0, 10.0])
"""The most that each arm joint is asked for, in rad/s². Where even these ask too much torque, `Stream` eases off."""
ARM_SERVO_LAG_S = 0.03
"""The UR driver's `servoj` look-ahead time: the arm trails its command by at least this much."""


def joint_angles(motors: Array, yielded: float = 0.0) -> Array:
    """The (..., 30) joint angles of a side whose (..., 26) motors are at these positions.

    Args:
        motors: Positions in radians.
        yielded: How J0 is split. At 0 the fingers are in free air, where J2 closes fully before J1 begins to. At 1 a
            load on the fingertip has bent J1 as far as J2. A real finger is anywhere between the two.
    """
    even = motors @ like(EVEN_SPLIT, motors)
    room = like(JOINT_LIMITS[1], motors) - even
    return even + (1 - yielded) * clip(namespace(motors).minimum(even, room), 0.0, np.inf) @ like(_J1_TO_J2, motors)
