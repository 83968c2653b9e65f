"""Demonstration files in the layout that MimicGen writes, of a toy scene with robosuite's names."""

import h5py
import numpy as np

_ROBOT = """<body name="{hand}_hand" pos="0 {y} 0.02">
  <joint type="slide"/><geom type="mesh" mesh="link"/>
  <body><joint type="slide" axis="1 0 0"/><geom name="gripper{index}_pad1" size="0.005" pos="-0.06 0 0"/></body>
  <body><joint type="slide" axis="-1 0 0"/><geom name="gripper{index}_pad2" size="0.005" pos="0.06 0 0"/></body>
</body>"""
_MODEL = """<mujoco><option collision="all"/>
<asset>
  <texture name="wood" file="/gone/wood.png"/><material name="wood" texture="wood"/>
  <mesh name="link" file="/gone/robots/link.stl"/><mesh name="cube" file="C:\\gone\\objects\\cube.stl"/>
</asset>
<worldbody>
  <geom type="plane" size="1 1 1" material="wood"/>{robots}
  <body pos="0 0.7 0.1"><joint name="{drawer}" type="slide" axis="0 1 0"/><geom size="0.02"/></body>
  <body name="cube_main"><freejoint/><geom {shape}/></body>
</worldbody></mujoco>"""
_BOX = 'type="box" size="0.02 0.02 0.02"'


def write_demos(path, count=1, repeats=1, shape=_BOX, drawer="drawer", one_robot=False, actions=True, pixels=8):
    """In 200 frames, one hand brushes the cube, then grasps, lifts and places it. The other works the drawer.

    `one_robot` has both hands, and orders its actions as robosuite 1.5 does: both arms, then both grippers.
    """
    frames, qpos, closing = np.arange(200), np.zeros((200, 14)), -np.ones((200, 14))
    qpos[10:30, 1:3] = qpos[60:140, 1:3] = 0.037
    qpos[:, 0] = np.interp(frames, [70, 100, 130], [0, 0.1, 0])
    qpos[:, 6] = np.interp(frames, [20, 50, 100, 130], [0, -0.12, -0.12, 0])
    qpos[:, 9], qpos[:, 10], closing[55:140, 12 if one_robot else 6] = qpos[:, 0] + 0.0199, 1, 1
    qpos, closing, rng = np.tile(qpos, (repeats, 1)), np.tile(closing, (repeats, 1)), np.random.default_rng(0)
    hands = enumerate(("robot0_right", "robot0_left" if one_robot else "robot1_right"))
    robots = "".join(_ROBOT.format(hand=hand, index=index, y=index / 2) for index, hand in hands)
    with h5py.File(path, "w") as file:
        for index in range(count):
            demo, times = file.create_group(f"data/demo_{index}"), np.arange(len(qpos)) / 20
            demo.attrs["model_file"] = _MODEL.format(robots=robots, shape=shape, drawer=drawer)
            demo["states"] = np.column_stack([times, qpos, np.zeros((len(qpos), 13))])
            demo["datagen_info/height"], demo["src_demo_inds"] = qpos[:, 9], [3, 7]
            demo["datagen_info"].attrs["env_interface_name"] = "MG_Toy"
            images = rng.integers(256, size=(len(qpos), pixels, 1, 3), dtype=np.uint8).repeat(pixels, 2)
            demo.create_dataset("obs/agentview_image", data=images, compression="gzip")
            if actions:
                demo["actions"] = closing
    return path
