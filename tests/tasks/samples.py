"""A generated clip in ARCTIC's layout, made with SciPy's rotations and not with ours."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

SEQUENCE = "s01/box_use_01"
LIFT, YAW, HINGE = (np.interp(np.arange(150), [at, at + 30], [0, by]) for at, by in ((40, 0.1), (70, 0.8), (100, 1.0)))
YAW[110:122] += 0.15 * (1 - np.cos(np.arange(12) * np.pi / 3))  # a brisk shake, which is no glitch
ROOM, TABLE = Rotation.from_euler("z", 2.0), np.array([0.3, -0.2, 1.0])
LYING = Rotation.from_matrix([[-1, 0, 0], [0, 0, -1], [0, -1, 0]])
"""The template in our world: its hinge, -z, along y."""
HINGE_AT = np.array([0.1, 0, 0.06])
WRISTS = np.array([[-0.2, -0.2, 0.1], [-0.2, 0.2, 0.1]])


def upright(height):
    return np.outer(height, [0, 0, 1])


def write_arctic(root, frames=150, fineness=0):
    """A person lifts a box, turns it and opens it, palms down and fingers forward. A longer clip goes to and fro."""
    templates, clips = root / "meta/object_vtemplates/box", root / "raw_seqs/s01"
    templates.mkdir(parents=True)
    clips.mkdir(parents=True)
    lift, yaw, hinge = (np.pad(values, (0, frames - 150), "reflect") for values in (LIFT, YAW, HINGE))
    blocks = [trimesh.creation.box(bounds=[[-0.1, -0.15, z[0]], [0.1, 0.15, z[1]]]) for z in ((0.06, 0.08), (0, 0.06))]
    for _ in range(fineness):
        blocks = [block.subdivide() for block in blocks]
    box = trimesh.util.concatenate(blocks)
    box.vertices = LYING.inv().apply(box.vertices - HINGE_AT) * 1000
    box.export(templates / "mesh.obj")
    (templates / "parts.json").write_text(str(np.repeat([0, 1], len(box.vertices) // 2).tolist()))
    turn = Rotation.from_rotvec(upright(yaw))
    rotvecs = (ROOM * turn * LYING).as_rotvec()
    rotvecs[85] = (Rotation.from_rotvec([0.37, 0, 0]) * Rotation.from_rotvec(rotvecs[85])).as_rotvec()
    positions = TABLE + ROOM.apply(turn.apply(HINGE_AT) + upright(lift))
    np.save(clips / "box_use_01.object.npy", np.column_stack([hinge, rotvecs, 1000 * positions]).astype(np.float32))
    hands = {}
    for side, sign, wrist in zip(("right", "left"), (1, -1), WRISTS, strict=True):
        mano = Rotation.from_matrix([[-sign, 0, 0], [0, 0, sign], [0, 1, 0]])
        trans = TABLE + ROOM.apply(wrist + upright(lift)) - [sign * 0.087, 0.006, 0.006]
        hands[side] = {
            "rot": np.tile((ROOM * mano).as_rotvec(), (frames, 1)),
            "trans": trans,
            "pose": np.zeros((frames, 45)),
            "fitting_err": [np.float32(0)],
        }
    np.save(clips / "box_use_01.mano.npy", hands)
    return root
