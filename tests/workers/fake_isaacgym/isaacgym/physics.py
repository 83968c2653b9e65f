"""One world of the fake. Like Isaac Gym it orders links depth first, with siblings by name, and ties no joints."""

from types import SimpleNamespace
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import mujoco
import numpy as np

DRIVE = [("hasLimits", "?"), ("driveMode", "i4")] + [
    (name, "f4") for name in ("lower", "upper", "velocity", "effort", "stiffness", "damping", "friction", "armature")
]
XYZW, WXYZ = [1, 2, 3, 0], [3, 0, 1, 2]


def text(values):
    return " ".join(map(str, np.ravel(values)))


class Asset:
    def __init__(self, urdf, options):
        robot = fromstring(urdf)
        SubElement(SubElement(robot, "mujoco"), "compiler", fusestatic="true", discardvisual="true")
        self.options, self.model = options, mujoco.MjModel.from_xml_string(tostring(robot, encoding="unicode"))
        root = robot.find("link")
        # MuJoCo fuses the root link into its world, and drops its inertia.
        self.links = [self._link(0, root.get("name"))]
        if root.find("inertial") is not None:
            own, moments = self.links[0], root.find("inertial/inertia")
            own.mass = float(root.find("inertial/mass").get("value"))
            own.centre = np.array(root.find("inertial/origin").get("xyz").split(), float)
            own.inertia = np.array([[moments.get("i" + "".join(sorted(a + b))) for a in "xyz"] for b in "xyz"], float)
        self._descend(0, 0)

    def _descend(self, body, place):
        children = [child for child in range(1, self.model.nbody) if self.model.body_parentid[child] == body]
        for child in sorted(children, key=lambda child: self.model.body(child).name):
            link, joint = self._link(child, self.model.body(child).name), self.model.body_jntadr[child]
            link.parent, link.joint, link.axis = place, self.model.joint(joint).name, self.model.jnt_axis[joint]
            self.links.append(link)
            self._descend(child, len(self.links) - 1)

    def _link(self, number, name):
        body, axes = self.model.body(number), np.zeros(9)
        mujoco.mju_quat2Mat(axes, body.iquat)
        inertia = axes.reshape(3, 3) * body.inertia @ axes.reshape(3, 3).T
        shapes = [self.model.geom(geom) for geom in np.flatnonzero(self.model.geom_bodyid == number)]
        return SimpleNamespace(
            name=name, body=body, mass=body.mass[0], centre=body.ipos, inertia=inertia, shapes=shapes
        )


class World:
    def __init__(self, params):
        self.params, self.actors, self.model, self.data, self.wrenches = params, [], None, None, 0.0

    def add(self, asset, pose, shapes):
        drives = np.zeros(len(asset.links) - 1, DRIVE)
        masses, inertias = (np.array([getattr(link, name) for link in asset.links]) for name in ("mass", "inertia"))
        self.actors.append(
            SimpleNamespace(
                asset=asset, pose=pose, shapes=shapes, drives=drives, masses=masses, inertias=inertias, scale=1
            )
        )
        self.targets = np.zeros(sum(len(actor.drives) for actor in self.actors))
        return len(self.actors) - 1

    def change(self, actor, **properties):
        vars(self.actors[actor]).update(properties)
        self.model = None
        return True

    def step(self):
        model, data = self._built()
        data.xfrc_applied[1:], self.wrenches = self.wrenches, 0.0
        data.ctrl[:] = self.targets
        for _ in range(self.params.substeps):
            mujoco.mj_step1(model, data)
            data.contact.friction[:, :2] = model.geom_friction[data.contact.geom, 0].mean(1)[:, None]
            mujoco.mj_makeConstraint(model, data)
            mujoco.mj_referenceConstraint(model, data)
            mujoco.mj_step2(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        self._contacts = data.cfrc_ext[1:, 3:] - data.xfrc_applied[1:, :3]
        mujoco.mj_step1(model, data)

    def dof_state(self):
        model, data = self._built()
        joints = model.actuator_trnid[:, 0]
        return np.column_stack([data.qpos[model.jnt_qposadr[joints]], data.qvel[model.jnt_dofadr[joints]]])

    def rigid_body_state(self):
        """As of the last step. Velocities are those of the centres of mass."""
        model, data = self._built()
        spin = data.cvel[:, :3]
        linear = data.cvel[:, 3:] + np.cross(spin, data.xipos - data.subtree_com[model.body_rootid])
        return np.column_stack([data.xpos, data.xquat[:, XYZW], linear, spin])[1:]

    def actor_root_state(self):
        return self.rigid_body_state()[self._built()[0].body_parentid[1:] == 0]

    def net_contact_force(self):
        return getattr(self, "_contacts", np.zeros((self._built()[0].nbody - 1, 3)))

    def set_dof_state(self, actor, values):
        model, data = self._built()
        first = sum(len(other.drives) for other in self.actors[:actor])
        rows = np.arange(first, first + len(self.actors[actor].drives))
        joints = model.actuator_trnid[rows, 0]
        data.qpos[model.jnt_qposadr[joints]], data.qvel[model.jnt_dofadr[joints]] = values[rows].T

    def set_actor_root_state(self, actor, values):
        (model, data), state, axes = self._built(), values[actor].astype(float), np.zeros(9)
        joint, rotation = data.joint(f"{actor}/free"), state[3:7][WXYZ]
        mujoco.mju_quat2Mat(axes, rotation)
        lever = axes.reshape(3, 3) @ model.body(f"{actor}/0").ipos
        joint.qpos = [*state[:3], *rotation]
        joint.qvel = [*state[7:10] - np.cross(state[10:], lever), *state[10:] @ axes.reshape(3, 3)]

    def _built(self):
        if self.model is None:
            self.model, old = mujoco.MjModel.from_xml_string(self._mjcf()), self.data
            self.data = mujoco.MjData(self.model)
            if old:
                self.data.qpos, self.data.qvel = old.qpos, old.qvel
            mujoco.mj_kinematics(self.model, self.data)
        return self.model, self.data

    def _mjcf(self):
        root, params, gravity = Element("mujoco"), self.params, self.params.gravity
        SubElement(root, "compiler", angle="radian", boundmass="1e-6", boundinertia="1e-9")
        option = SubElement(root, "option", integrator="implicitfast", cone="elliptic", impratio="10")
        option.attrib.update(timestep=str(params.dt / params.substeps), gravity=text([gravity.x, gravity.y, gravity.z]))
        SubElement(SubElement(root, "default"), "geom", solref="0.012 1", solimp="0.95 0.99 0.001")
        sections = [SubElement(root, name) for name in ("worldbody", "actuator", "contact")]
        for index, actor in enumerate(self.actors):
            _add_actor(index, actor, *sections)
        return tostring(root, encoding="unicode")


def _add_actor(index, actor, world, servos, contact):
    bodies, filters, shapes, scale, options = [], [], iter(actor.shapes), actor.scale, actor.asset.options
    for at, link in enumerate(actor.asset.links):
        name = f"{index}/{at}"
        if at:
            body = SubElement(bodies[link.parent], "body", pos=text(link.body.pos * scale), quat=text(link.body.quat))
            _add_joint(name, link, actor.drives[at - 1], body, servos)
        else:
            p, r = actor.pose.p, actor.pose.r
            body = SubElement(world, "body", pos=text([p.x, p.y, p.z]), quat=text([r.w, r.x, r.y, r.z]))
            if not options.fix_base_link:
                SubElement(body, "freejoint", name=f"{index}/free")
        body.set("name", name)
        if actor.masses[at]:
            moments = text(actor.inertias[at][[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])
            SubElement(body, "inertial", pos=text(link.centre * scale), mass=str(actor.masses[at]), fullinertia=moments)
        bodies.append(body)
        filters.append(0)
        for geom, shape in zip(link.shapes, shapes):
            kind = mujoco.mjtGeom(geom.type[0]).name[7:].lower()
            kind = "capsule" if kind == "cylinder" and options.replace_cylinder_with_capsule else kind
            place = {"size": text(geom.size * scale), "pos": text(geom.pos * scale), "quat": text(geom.quat)}
            SubElement(body, "geom", place, type=kind, friction=str(shape.friction))
            filters[at] |= shape.filter
        for other in range(at):
            if filters[other] & filters[at]:
                SubElement(contact, "exclude", body1=f"{index}/{other}", body2=name)


def _add_joint(name, link, drive, body, servos):
    joint = SubElement(body, "joint", name=name, axis=text(link.axis), armature=str(drive["armature"]))
    if drive["lower"] < drive["upper"]:
        joint.attrib.update(
            range=text([drive["lower"], drive["upper"]]), solreflimit="0.012 1", solimplimit="0.95 0.99"
        )
    kp, kv = (drive["stiffness"], drive["damping"]) if drive["driveMode"] == 1 else (0, 0)
    if kv and not kp:  # a damper with a capped force, which MuJoCo 3 integrates well only as friction
        joint.set("frictionloss", str(drive["effort"]))
        kv = 0
    limit = max(drive["effort"], 1e-9)
    SubElement(servos, "position", joint=name, kp=str(kp), kv=str(kv), forcerange=text([-limit, limit]))
