import errno
import json
import re
import shlex
import subprocess
import sys

import pytest

from bimanual.cli.extras import remedy
from bimanual.cli.main import main
from bimanual.files import lock_folder
from tests.rig import ROOT

REAL = ROOT / "examples/real_cell.yaml"
EXTRAS = "torch", "rsl_rl", "warp", "mujoco_warp", "h5py", "transformers", "rclpy"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """A command in this process: its exit status, its output and its messages."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bimanual", *map(str, arguments)])
        try:
            main()
        except SystemExit as ending:
            return ending.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def result(run):
    def result(*arguments):
        status, output, messages = run(*arguments, "--json")
        assert status == 0, messages
        return json.loads(output)

    return result


def without(modules, *arguments, **options):
    """A command in a Python that cannot import these."""
    code = (
        "from importlib.machinery import PathFinder as finder; find = finder.find_spec\n"
        f"finder.find_spec = lambda name, *others: None if name in {modules} else find(name, *others)\n"
        "import bimanual.__main__"
    )
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "--trials", "0"], "--trials"),
        (["evaluate", "--policy", "bx"], "Did you mean 'box'"),
        (["evaluate", "--cell", REAL, "--inject", "drop"], "--inject is for simulated cells"),
        (["evaluate", "--cell", "missing.yaml"], "missing.yaml"),
        (["evaluate", "--resume"], "--out"),
        (["deploy", "--policy", "."], "manifest.json"),
        (["train", "missing.yaml", "--out", "out"], "missing.yaml"),
        (["score", "box", "--seed", "-1"], "--seed"),
        (["replay", "."], "report.json"),
        (["task", "check", REAL], "unknown key"),
    ],
)
def test_bad_input_exits_with_2_and_a_message_and_writes_nothing(run, tmp_path, arguments, message):
    status, _, messages = run(*arguments)
    assert status == 2 and message in messages
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "evaluate",
        "evaluate --resume",
        "skills pretrain",
        "skills teach pour --from .",
        "skills record box",
        "skills segment .",
        "calibrate delay",
    ],
)
def test_a_folder_that_is_being_written_is_refused(run, tmp_path, command):
    with lock_folder(tmp_path / "out"):
        status, _, messages = run(*command.split(), "--out", "out")
        assert status == 2 and "is writing here" in messages and not list((tmp_path / "out").iterdir())


def test_a_full_disk_behind_a_librarys_own_error_is_named(run, monkeypatch):
    def fail(_):
        raise RuntimeError("unexpected position") from OSError(errno.EDQUOT, "Disk quota exceeded", "teacher.pt")

    monkeypatch.setattr("bimanual.tasks.summary.summarise", fail)
    assert run("task", "list") == (1, "", "teacher.pt: Disk quota exceeded.\n")


def test_score_leads_with_successes_and_takes_loose_tolerances(run, result):
    lines = run("score", "box", "--trials", 1)[1].splitlines()
    assert (
        re.search(r"100% speed, time scale 1\.\d\d, strict tolerances$", lines[0])
        and lines[1].split()[0] == "successes"
    )
    strict, loose = (
        result("score", "box", "--trials", 2, "--inject", "drop", "--tolerances", kind) for kind in ("strict", "loose")
    )
    assert loose["tolerances"] == {"position": 0.1, "rotation": 0.5, "hinge": 0.5}
    assert loose["idle_completion_rate"] > strict["idle_completion_rate"]
    assert loose["completion_rate"] >= strict["completion_rate"] and loose["tolerance_kind"] == "loose"


def test_a_full_disk_is_named_and_other_faults_keep_their_traceback(run, monkeypatch):
    def fail(_):
        raise OSError(number, "No space left on device")

    monkeypatch.setattr("bimanual.tasks.summary.summarise", fail)
    number = errno.ENOSPC
    assert run("task", "list") == (1, "", "Cannot write: No space left on device.\n")
    number = errno.EBADF
    with pytest.raises(OSError):
        run("task", "list")


@pytest.mark.parametrize(
    ("command", "extra", "needed"),
    [
        ("evaluate", "ros", "ros-rclpy"),
        ("train box --out out", "train", "rsl-rl-lib"),
        ("train box --out out --backend=warp", "warp", "mujoco-warp"),
        ("skills pretrain", "skills", "transformers"),
    ],
)
def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch, tmp_path, command, extra, needed):
    monkeypatch.delenv("ROS_DISTRO", raising=False)
    ended = without(EXTRAS, *command.split(), cwd=tmp_path)
    why, line = ended.stderr.splitlines()
    python, *words = shlex.split(line)
    assert ended.returncode == 2 and f"bimanual[{extra}]" in why
    assert (python, words[:3]) == (sys.executable, ["-m", "pip", "install"])
    assert needed in line and ("torch" in line) == (extra != "ros")
    assert not any(word.startswith("bimanual") for word in words)


def test_a_module_is_recognised_from_the_message_alone_and_a_stranger_is_not():
    assert "pycollada" in remedy(ModuleNotFoundError("No module named 'networkx'"), [])
    assert remedy(ModuleNotFoundError(name="bimanual.absent"), []) is None


def test_a_sourced_ros_is_never_to_be_installed_over(run, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "humble")
    monkeypatch.delitem(sys.modules, "bimanual.nodes.port", raising=False)
    monkeypatch.setitem(sys.modules, "rclpy", None)
    status, _, messages = run("deploy")
    assert status == 2 and "humble" in messages and "pip" not in messages


def test_help_loads_nothing_heavy():
    assert without(("numpy", "pydantic", "rich", *EXTRAS), "calibrate", "cameras", "--help").returncode == 0


def test_stop_without_a_cell_does_not_pretend_to_have_stopped_anything(run, monkeypatch):
    monkeypatch.setattr("bimanual.nodes.hotline.stop_lines", list)  # a cell that runs on this machine is left alone
    status, _, messages = run("stop")
    assert status == 1 and "--cell" in messages


def test_task_list_and_the_examples(result):
    tasks = result("task", "list")["tasks"]
    assert len(tasks) == 12 and "box" in [each["name"] for each in tasks]
    assert all(each["duration_s"] >= 8 and each["idle_completion_rate"] < 0.3 for each in tasks)
    for name, expected in {"lift_and_open": (8, 0.15, 60), "lunch_box": (8.5, 0.12, 60)}.items():
        summary = result("task", "check", ROOT / f"examples/{name}.yaml")
        assert (summary["duration_s"], summary["lift_m"], summary["hinge_travel_deg"]) == expected


def test_score_is_repeatable_and_has_the_fields_of_a_report(result):
    arguments = "score", "box", "--trials", "3", "--inject", "drop"
    report = result(*arguments)
    assert report == json.loads(without(EXTRAS, *arguments, "--json").stdout)
    assert (
        report["simulated"] and report["success_rate"] == 0 < report["idle_completion_rate"] < report["completion_rate"]
    )
    assert all(trial["completion"] == trial["true_completion"] and trial["stop_reason"] for trial in report["trials"])
