import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation

from bimanual import geometry
from bimanual.cell import robots
from bimanual.cell.config import SIMULATED_CELL, load_cell
from bimanual.cell.kinematics import Arms
from bimanual.cell.model import joint_columns
from bimanual.files import InputError
from bimanual.sim_bridge.scene import build_scene

ANGLES = np.random.default_rng(0).uniform(-3, 3, (50, 2, 6))


def posed(model, joints):
    data = mujoco.MjData(model)
    data.qpos[joint_columns(model)] = joints
    mujoco.mj_kinematics(model, data)
    return data


def assert_matches_the_urdf(cell, item):
    model = build_scene(cell, item, 0.002)
    for angles in ANGLES[:10]:
        data = posed(model, np.pad(angles, ((0, 0), (0, 24))))
        for side, wrist in zip(robots.SIDES, Arms(cell).wrists(angles), strict=True):
            assert_allclose(data.site(f"{side}_wrist").xpos, wrist[:3], atol=1e-8)
            assert_allclose(data.site(f"{side}_wrist").xmat, geometry.to_matrix(wrist[3:]).ravel(), atol=1e-8)


def test_kinematics_match_the_urdf(cell, task):
    assert_matches_the_urdf(cell, task.item)


def test_arm_matches_the_official_lengths_to_a_tenth_of_a_millimetre(cell, reference_data):
    chain = YAML(typ="safe").load(reference_data / "robots/ur10e_official/default_kinematics.yaml")["kinematics"]
    for angles in ANGLES:
        position, rotation = np.array(cell.right.arm.base.position), Rotation.from_euler("z", np.pi)
        for link, angle in zip(robots.ARM, angles[0], strict=True):
            origin = chain[link.name]
            position = position + rotation.apply([origin[key] for key in "xyz"])
            rotation *= Rotation.from_euler("xyz", [origin[key] for key in ("roll", "pitch", "yaw")])
            rotation *= Rotation.from_euler("z", angle)
        assert_allclose(Arms(cell).wrists(angles)[0, :3], position + rotation.apply([0, 0, 0.243]), atol=1e-4)


@pytest.mark.parametrize("side", [0, 1])
def test_fingertips_match_menagerie(cell, task, reference_data, side):
    name, prefix = robots.SIDES[side], ("rh_", "lh_")[side]
    stock = mujoco.MjModel.from_xml_path(str(reference_data / f"robots/menagerie_shadow_hand/{name}_hand.xml"))
    ours, theirs = build_scene(cell, task.item, 0.002), mujoco.MjData(stock)
    for joints in np.random.default_rng(1).uniform(*robots.JOINT_LIMITS, (20, 2, 30)):
        for joint, angle in zip(robots.HAND_JOINTS, joints[side, 6:], strict=True):
            theirs.joint(prefix + joint).qpos = angle
        mujoco.mj_kinematics(stock, theirs)
        data = posed(ours, joints)
        # Their forearm has other axes, so compare in the frame of the first moving link.
        own, stock_wrist = data.body(f"{name}_hand_wrist"), theirs.body(f"{prefix}wrist")
        for tip in robots.FINGERTIPS:
            body = theirs.body(prefix + tip)
            expected = body.xpos + body.xmat.reshape(3, 3) @ robots.FINGERTIP_OFFSET - stock_wrist.xpos
            actual = data.site(f"{name}_{tip}").xpos - own.xpos
            assert_allclose(actual @ own.xmat.reshape(3, 3), expected @ stock_wrist.xmat.reshape(3, 3), atol=1e-4)


def test_a_hand_has_24_joints_20_motors_and_real_force_limits(cell, task):
    model = build_scene(cell, task.item, 0.002)
    assert (len(robots.HAND_JOINTS), len(robots.HAND_MOTORS), model.nu) == (24, 20, 52)
    assert model.actuator_forcelimited.all()
    assert model.actuator_forcerange[:9, 1].tolist() == [330, 330, 150, 54, 54, 54, 10, 10, 2]


def test_inverse_kinematics_keeps_the_branch_and_stays_finite_out_of_reach(cell):
    arms = Arms(cell)
    near = cell.home + ANGLES / 10
    assert_allclose(arms.reach(arms.wrists(near)), near, atol=1e-6)
    assert np.isfinite(arms.reach(arms.wrists(near) + np.array([5, 0, 0, 0, 0, 0, 0]))).all()


def test_an_arms_own_calibration_and_mount_are_used(tmp_path, cell, task):
    links = {
        link.name: dict(zip(("x", "y", "z", "roll", "pitch", "yaw"), (*link.position, *link.rpy), strict=True))
        for link in robots.ARM
    }
    links["shoulder"]["z"] += 0.002
    YAML(typ="safe").dump({"kinematics": links | {"hash": "calib_1"}}, tmp_path / "right.yaml")
    text = SIMULATED_CELL.read_text().replace("prefix: right_", "prefix: right_\n    kinematics: right.yaml")
    mount = "prefix: lh_\n    mount: {position: [0, 0, 0.05], rpy_deg: [0, 0, 90]}"
    (tmp_path / "cell.yaml").write_text(text.replace("prefix: lh_", mount))
    changed = load_cell(tmp_path / "cell.yaml")
    moved = (Arms(changed).wrists(cell.home) - Arms(cell).wrists(cell.home))[:, :3]
    assert_allclose(moved[0], [0, 0, 0.002], atol=1e-9)
    assert np.linalg.norm(moved[1]) == pytest.approx(0.02)
    assert_matches_the_urdf(changed, task.item)
    links["shoulder"]["z"] = 0.1625  # a UR5e's
    links["forearm"]["x"] = -0.425
    YAML(typ="safe").dump({"kinematics": links}, tmp_path / "right.yaml")
    with pytest.raises(InputError, match=r"right\.yaml.*forearm is 0\.188 m .* from a UR10e's"):
        load_cell(tmp_path / "cell.yaml")
