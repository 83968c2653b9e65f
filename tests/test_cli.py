import pytest

from tests.rig import ROOT
from tests.rig.harness import bimanual, bimanual_json

REAL = ROOT / "examples/real_cell.yaml"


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
def test_bad_input_exits_with_2_and_a_message_and_writes_nothing(tmp_path, arguments, message):
    result = bimanual(*arguments, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_stop_without_a_cell_does_not_pretend_to_have_stopped_anything():
    result = bimanual("stop")
    assert result.returncode == 1 and "--cell" in result.stderr


def test_task_list_and_check():
    tasks = bimanual_json("task", "list")["tasks"]
    assert len(tasks) == 9 and "box" in [each["name"] for each in tasks]
    assert all(each["duration_s"] >= 8 and each["idle_completion_rate"] < 0.3 for each in tasks)
    summary = bimanual_json("task", "check", ROOT / "examples/lift_and_open.yaml")
    assert (summary["duration_s"], summary["lift_m"], summary["hinge_travel_deg"]) == (8, 0.15, 60)


def test_score_is_repeatable_and_has_the_fields_of_a_report():
    report = bimanual_json("score", "box", "--trials", 3, "--inject", "drop")
    assert report == bimanual_json("score", "box", "--trials", 3, "--inject", "drop")
    assert (
        report["simulated"] and report["success_rate"] == 0 < report["idle_completion_rate"] < report["completion_rate"]
    )
    assert all(trial["completion"] == trial["true_completion"] and trial["stop_reason"] for trial in report["trials"])
