import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.files import InputError
from bimanual.tasks.stages import stages
from bimanual.tasks.task import load_task
from tests.rig import ROOT

EXAMPLE = load_task(ROOT / "examples/lift_and_open.yaml")
TIMES = np.arange(33) / 4
STATES = EXAMPLE.goal_at(TIMES)
HEADER = "t,x,y,z,qw,qx,qy,qz,hinge"


def text_of(header=HEADER, times=TIMES, values=STATES, form="{:.9f}"):
    rows = (",".join(map(form.format, row)) for row in np.column_stack([times, values]))
    return "\n".join([header, *rows]) + "\n"


def task_from(folder, text, encoding="utf-8", more=""):
    (folder / "motion.csv").write_bytes(text.encode(encoding))
    (folder / "task.yaml").write_text(f"object: box\ntrajectory: motion.csv\n{more}")
    return load_task(folder / "task.yaml")


CLEAN = text_of()
FLIPS = np.where(np.arange(33)[:, None] % 3, 1, [1, 1, 1, -1, -1, -1, -1, 1])
YAW = 2 * np.arcsin(STATES[:, 6:7])
RPY = np.column_stack([STATES[:, :3], 0 * YAW, 0 * YAW, YAW, STATES[:, 7]])
SMALL_UNITS = RPY * [1000, 1000, 1000, *[180 / np.pi] * 4]
LAB = geometry.pose_of([3.0, -2.0, 0.9], [0.2, -1.0, 2.5])
CAPTURED = np.column_stack([geometry.compose(LAB, STATES), STATES[:, 7] + 0.02])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t").upper(), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        ("Take 3, exported\n\n" + CLEAN.replace("\n", ",\n,,,\n\n"), "utf-8"),
        (text_of(form="{:.8E}"), "utf-8"),
        (text_of(values=STATES * FLIPS), "utf-8"),
        (text_of(times=TIMES + 1.7e9, values=CAPTURED), "utf-8"),
        (text_of("t,x,y,z,roll,pitch,yaw,hinge", values=RPY), "utf-8"),
        (text_of("t,z,yaw,hinge", values=RPY[:, [2, 5, 6]]), "utf-8"),
        (
            text_of("Time (ms),X [mm],y_mm,Pos Z (mm),roll_deg,pitch (°),Yaw/deg,hinge_deg", TIMES * 1e3, SMALL_UNITS),
            "utf-8",
        ),
        (text_of("t,x,y,z,roll,pitch,yaw,hinge\ns,mm,mm,mm,deg,deg,deg,deg", values=SMALL_UNITS), "utf-8"),
        (
            text_of(
                "t,error,tx,ty,tz,Rotation X,Rotation Y,Rotation Z,Rotation W,angle",
                values=STATES[:, [2, 0, 1, 2, 4, 5, 6, 3, 7]],
            ),
            "utf-8",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_trajectory_as_tools_save_it_reads_the_same(tmp_path, text, encoding):
    task = task_from(tmp_path, text, encoding)
    assert_allclose(task.times, TIMES, atol=1e-6)
    assert_allclose(task.states, STATES, atol=1e-7)
    assert_allclose(task.goal(30), EXAMPLE.goal(30), atol=1e-6)
    assert task.wrists is None


def test_a_capture_with_y_up_is_stood_upright(tmp_path):
    lying = np.column_stack([geometry.compose(STATES, geometry.pose_of([0, 0, 0], [np.pi / 2, 0, 0])), STATES[:, 7]])
    assert_allclose(task_from(tmp_path, text_of(values=lying), more="up: y").states, STATES, atol=1e-7)


def test_wrists_move_into_the_world_with_the_object(tmp_path):
    wrists = geometry.compose(
        STATES[:, None], geometry.pose_of([[-0.1, -0.2, 0.1], [-0.1, 0.2, 0.1]], [[0.3, 1, 0]] * 2)
    )
    names = [f"{side}_{name}" for side in ("right", "left") for name in HEADER.split(",")[1:8]]
    values = np.column_stack([CAPTURED, geometry.compose(LAB, wrists).reshape(33, -1)])
    assert_allclose(task_from(tmp_path, text_of(",".join([HEADER, *names]), values=values)).wrists, wrists, atol=1e-7)
    with pytest.raises(InputError, match="left_x is missing"):
        task_from(tmp_path, text_of(",".join([HEADER, *names[:7]]), values=values[:, :15]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("\n0.75", "\n0.50"), "line 5: t is '0.50+', repeated from line 4"),
        (CLEAN.replace("\n0.75", "\n0.30"), "line 5.*earlier than line 4. Sort"),
        (CLEAN.replace("0.075000000", "NaN"), "line 10: z is 'NaN'"),
        (CLEAN.replace("\n0.750000000", "\n#N/A"), "line 5: t is '#N/A'"),
        (CLEAN.replace("0.075000000", ""), "line 10: z is '', a gap"),
        (text_of(values=STATES * [1e3, 1e3, 1e3, 1, 1, 1, 1, 1]), "z is '150.*millimetres"),
        (text_of(values=STATES * [1, 1, 1, 1, 1, 1, 1, 57.3]), "hinge is '60.*degrees"),
        (text_of("t,yaw", values=np.degrees(YAW)), "yaw is.*degrees"),
        (text_of(times=TIMES * 1000), "lasts 8000 s.*milliseconds"),
        (text_of(values=STATES * [1, 1, 1, 0, 0, 0, 0, 1]), "quaternion of length 0"),
        (text_of("t,hinge", values=STATES[:, 7] + 0.5), "starts at rest"),
        (CLEAN.replace("hinge", "hnige"), "Did you mean 'hinge'"),
        (CLEAN.replace("x,y", "x (ft),y"), "unit 'ft'"),
        (CLEAN.replace("x,y", "x,X"), "both x"),
        (CLEAN.replace(".", ","), "line 2 has 18 cells.*semicolons"),
        (CLEAN.replace(",", ";").replace("0.075", "0,075"), "one decimal mark"),
        (CLEAN.partition("\n")[2], "no header row"),
        (HEADER, "0 rows"),
        (CLEAN.replace("hinge", ""), "hinge is missing"),
        (CLEAN.replace("hinge", "hinge,note").replace("\n5.0", ',"ajar\n5.0'), 'line 21 has a "'),
        (CLEAN.replace("hinge", "hinge (\N{REPLACEMENT CHARACTER})"), "not UTF-8"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_trajectory_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"motion\.csv.*{message}"):
        task_from(tmp_path, text)


def test_a_task_has_one_motion(tmp_path):
    with pytest.raises(InputError, match="either keyposes or trajectory"):
        task_from(tmp_path, CLEAN, more="keyposes: [{t: 1}]")


@pytest.mark.parametrize("rate_hz", [30, 240])
def test_a_noisy_capture_has_the_stages_of_its_keyposes(tmp_path, rate_hz):
    goal, rng = EXAMPLE.goal(rate_hz), np.random.default_rng(0)
    noise = geometry.pose_of(rng.normal(0, 0.0005, (len(goal), 3)), rng.normal(0, 0.005, (len(goal), 3)))
    noisy = np.column_stack([geometry.compose(goal, noise), goal[:, 7] + rng.normal(0, 0.01, len(goal))])
    found = stages(task_from(tmp_path, text_of(times=np.arange(len(goal)) / rate_hz, values=noisy)))
    assert [(stage.carries, stage.swings) for stage in found] == [
        (stage.carries, stage.swings) for stage in stages(EXAMPLE)
    ]
    assert_allclose([(stage.start, stage.end) for stage in found], [(1, 5), (6, 8)], atol=0.15)


def test_a_creep_is_a_stage_too(tmp_path):
    (stage,) = stages(task_from(tmp_path, "t,x\n0,0\n10,0.05\n"))
    assert (stage.start, stage.end, stage.carries, stage.swings) == (0, 10, True, False)


def test_fingertips_move_into_the_world_and_survive_being_stored(tmp_path):
    tips = geometry.transform(STATES[:, None, None], np.random.default_rng(0).uniform(-0.2, 0.2, (2, 5, 3)))
    sides, fingers = ("Right", "Left"), ("index fingertip", "middle tip", "ring", "pinky", "thumb tip")
    names = [f"{side}_{name}" for side in sides for name in HEADER.split(",")[1:8]]
    names += [f"{side} {finger} {axis} (mm)" for side in sides for finger in fingers for axis in "XYZ"]
    poses = [CAPTURED, CAPTURED[:, :7], CAPTURED[:, :7]]
    values = np.column_stack([*poses, 1000 * geometry.transform(LAB, tips).reshape(33, -1)])
    task = task_from(tmp_path, text_of(",".join([HEADER, *names]), values=values))
    assert_allclose(task.fingertips, tips, atol=1e-7)
    assert_allclose(task_from(tmp_path, task.files["trajectory.csv"].decode()).fingertips, tips, atol=1e-7)
    with pytest.raises(InputError, match="left_thumb_x is missing"):
        task_from(tmp_path, text_of(",".join([HEADER, *names[:-3]]), values=values[:, :-3]))
