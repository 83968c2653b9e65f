"""The MuJoCo model of a cell with its object: servos, finger couplings, contacts and sensors."""

import mujoco
import numpy as np

from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.cell.model import robot_spec
from bimanual.tasks.geoms import add_mesh, add_shape
from bimanual.tasks.objects import HingedObject, Part

GRIP_FRICTION, SUPPORT_FRICTION = 1.0, 0.5
PARTS = ("bottom", "top")
FRAMES = (
    *(f"{side}_wrist" for side in robots.SIDES),
    *PARTS,
    *(f"{side}_{tip}" for side in robots.SIDES for tip in robots.FINGERTIPS),
)
"""Each has 13 sensor values: position, quaternion, linear and angular velocity."""
FRAME_VALUES = 13 * len(FRAMES)
HIDDEN_GROUP = 4
"""Of geoms that cameras do not see."""

# Rotor inertias. The arm's is chosen for stability and is not a measured value.
_ARM_ARMATURE, _WRIST_ARMATURE, _FINGER_ARMATURE = 2.0, 0.005, 0.001
_HAND_DAMPING, _COUPLED_DAMPING = 0.1, 0.005
"""Shadow's description gives the first. Between J1 and J2 it would keep J2 from closing first, as it is seen to."""
J1_PRELOAD_NM = 0.08
"""What holds J1 straight until a load on the fingertip overcomes it. Shadow publishes no figure, so worlds vary it."""
J1_SPRING_REST_RAD = -10.0
"""So far off that the spring's torque is nearly constant."""
_SOLREF, _SOLIMP = (0.012, 1.0), (0.95, 0.99, 0.001, 0.5, 2.0)
_OBJECT_COLOUR = (0.85, 0.6, 0.3, 1)
_OBJ, _SENSOR = mujoco.mjtObj, mujoco.mjtSensor


def build_scene(cell: Cell, item: HingedObject, timestep: float) -> mujoco.MjModel:
    """Every pair of shapes collides, except neighbours on a joint. Controls are the (2, 26) motor targets."""
    spec = robot_spec(cell)
    spec.option.timestep = timestep
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    spec.option.tolerance = 1e-6
    for side in robots.SIDES:
        _add_servos(spec, side)
    _add_object(spec, item)
    for geom in spec.geoms:
        geom.solref, geom.solimp = _SOLREF, _SOLIMP
        # Of two shapes MuJoCo takes the larger friction unless one has priority, which would undo a slippery object.
        if geom.name in ("table", "support"):
            geom.priority, geom.friction[0] = 2, SUPPORT_FRICTION
        elif geom.name.startswith("keep_out"):
            geom.contype, geom.conaffinity, geom.group = 0, 0, HIDDEN_GROUP
    _add_sensors(spec)
    return spec.compile()


def frame_sites(model: mujoco.MjModel) -> np.ndarray:
    """The site of each of `FRAMES`."""
    return np.array([model.site(name).id for name in FRAMES])


def servo_joints(model: mujoco.MjModel) -> np.ndarray:
    """The joint that each servo drives first, and after which it is named."""
    return np.array([model.joint(model.actuator(servo).name).id for servo in range(model.nu)])


def is_pose_sensor(model: mujoco.MjModel) -> np.ndarray:
    """Which sensor values are positions and quaternions. All others are 0 after a reset."""
    return np.repeat(model.sensor_needstage == mujoco.mjtStage.mjSTAGE_POS, model.sensor_dim)


def _add_servos(spec: mujoco.MjSpec, side: str) -> None:
    for link in robots.ARM + robots.HAND:
        name, on_arm, on_wrist = f"{side}_{link.joint}", link in robots.ARM, link.joint.startswith("WR")
        joint = spec.joint(name)
        joint.armature = _ARM_ARMATURE if on_arm else _WRIST_ARMATURE if on_wrist else _FINGER_ARMATURE
        coupled = link.joint[:2] in robots.COUPLED_FINGERS and link.joint[-1] in "12"
        joint.damping[0] = 0.0 if on_arm else _COUPLED_DAMPING if coupled else _HAND_DAMPING
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        joint.solref_limit, joint.solimp_limit = _SOLREF, _SOLIMP
        if link not in robots.SERVOS:
            continue
        servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=link.stiffness, kv=link.stiffness * robots.ARM_SERVO_LAG_S if on_arm else 0.0)
        servo.forcerange = (-link.effort, link.effort)
        # A hand's servo sets its motor's voltage, so the torque falls with speed, to nothing at the rated speed.
        servo.damping[0] = 0.0 if on_arm else link.effort / link.speed
        if coupled:
            servo.trntype, servo.target = mujoco.mjtTrn.mjTRN_TENDON, _couple(spec, name[:-2])
    # A UR holds its own weight and its payload. Nothing holds up the fingers but their servos.
    for link in robots.ARM[:-1]:
        spec.body(f"{side}_arm_{link.name}").gravcomp = 1.0
    flange_mass = robots.ARM[-1].mass + robots.FOREARM_MASS
    for name in ("arm_wrist_3", "hand_forearm"):
        spec.body(f"{side}_{name}").gravcomp = 1 + sum(link.mass for link in robots.HAND) / flange_mass


def _couple(spec: mujoco.MjSpec, finger: str) -> str:
    """Makes a finger's last two joints underactuated. Returns the name of the tendon that its motor pulls."""
    driven = spec.add_tendon(name=f"{finger}J0")
    loopback = spec.add_tendon(name=f"{finger}_loopback", limited=mujoco.mjtLimited.mjLIMITED_TRUE, range=(0, np.pi))
    loopback.solref_limit, loopback.solimp_limit = _SOLREF, _SOLIMP
    for joint, sign in (("J2", 1), ("J1", -1)):
        driven.wrap_joint(finger + joint, 1)
        loopback.wrap_joint(finger + joint, sign)
    distal = spec.joint(f"{finger}J1")
    distal.stiffness[0], distal.springref = J1_PRELOAD_NM / -J1_SPRING_REST_RAD, J1_SPRING_REST_RAD
    return driven.name


def _add_object(spec: mujoco.MjSpec, item: HingedObject) -> None:
    bottom = spec.worldbody.add_body(name="bottom")
    bottom.add_freejoint(name="object")
    top = bottom.add_body(name="top", pos=item.hinge_pose[:3], quat=item.hinge_pose[3:])
    hinge = top.add_joint(name="hinge", axis=item.hinge_axis, range=item.hinge_limits, frictionloss=item.hinge_friction)
    hinge.damping[0], hinge.solref_limit, hinge.solimp_limit = item.hinge_damping, _SOLREF, _SOLIMP
    hinge.solimp_friction[:2] = 0.999  # at the default, a stiff lid creeps shut in seconds
    for body, part in zip((bottom, top), item.parts, strict=True):
        _add_shapes(spec, body, part)


def _add_shapes(spec: mujoco.MjSpec, body: mujoco.MjsBody, part: Part) -> None:
    density = part.mass / sum(shape.volume for shape in part.shapes)
    for index, shape in enumerate(part.shapes):
        geom = add_shape(spec, body, f"{body.name}.{index}", shape)
        geom.density, geom.group = density, HIDDEN_GROUP if shape.hull else 0
        geom.priority, geom.friction[0], geom.rgba = 1, GRIP_FRICTION, _OBJECT_COLOUR
    if part.surface:
        spec.compiler.discardvisual = False  # a URDF's default drops all that does not collide
        seen = add_mesh(spec, body, f"{body.name}.surface", part.surface)
        seen.density, seen.contype, seen.conaffinity, seen.rgba = 0, 0, 0, _OBJECT_COLOUR


def _add_sensors(spec: mujoco.MjSpec) -> None:
    for side in robots.SIDES:
        spec.body(f"{side}_hand_forearm").add_site(name=f"{side}_wrist", pos=(0, 0, robots.WRIST_PAST_MOUNT_M))
        for tip in robots.FINGERTIPS:
            spec.body(f"{side}_hand_{tip}").add_site(name=f"{side}_{tip}", pos=robots.FINGERTIP_OFFSET)
    for part in PARTS:
        spec.body(part).add_site(name=part)
    kinds = _SENSOR.mjSENS_FRAMEPOS, _SENSOR.mjSENS_FRAMEQUAT, _SENSOR.mjSENS_FRAMELINVEL, _SENSOR.mjSENS_FRAMEANGVEL
    for frame in FRAMES:
        for kind in kinds:
            spec.add_sensor(type=kind, objtype=_OBJ.mjOBJ_SITE, objname=frame)
    net_force = (1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1)  # the field, summed over contacts, one slot
    for side in robots.SIDES:
        for part in PARTS:
            sensor = spec.add_sensor(type=_SENSOR.mjSENS_CONTACT, intprm=net_force)
            sensor.objtype, sensor.objname = _OBJ.mjOBJ_XBODY, f"{side}_arm_wrist_3"
            sensor.reftype, sensor.refname = _OBJ.mjOBJ_BODY, part
    # A hand's touches of itself do not load its wrist.
    for side, other in zip(robots.SIDES, robots.SIDES[::-1], strict=True):
        for kind, name in ((_OBJ.mjOBJ_BODY, "world"), (_OBJ.mjOBJ_XBODY, f"{other}_arm_shoulder")):
            sensor = spec.add_sensor(type=_SENSOR.mjSENS_CONTACT, intprm=net_force, reftype=kind, refname=name)
            sensor.objtype, sensor.objname = _OBJ.mjOBJ_XBODY, f"{side}_arm_wrist_3"
