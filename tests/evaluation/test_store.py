"""A run's folder as kills, full disks, editors and other tools leave it."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
from rosbags.rosbag2 import Reader, Writer

from bimanual.cli.evaluate import evaluate
from bimanual.control.messages import Directive, Step
from bimanual.evaluation import recording, store
from bimanual.evaluation.recording import read_recording
from bimanual.evaluation.replay import Differences, replay
from bimanual.evaluation.results import Trace, Trial, describe_run
from bimanual.evaluation.scorer import Scorer
from bimanual.evaluation.store import REPORT, RESULTS, RunFolder
from bimanual.files import FailureError, InputError
from bimanual.perception.fusion import Fused, Sighting


def create(path, cell, bundle, trials=3, tolerances="strict"):
    run = describe_run(bundle, tolerances, simulated=False, clock="real time", seed=7, trials_requested=trials)
    return RunFolder.create(path, run, cell, bundle)


def idle_trial(task, ticks):
    """The object stays where it is."""
    for now in (1 + np.arange(ticks) / 30).tolist():
        yield Directive(stamp=now, phase="run", time=now - 1, speed=1.0, start=(0, 0, 0))
        yield Fused(stamp=now, consensus=Sighting(stamp=now, state=task.item.rest.tolist()))
        yield Step(stamp=now, joints=[0.0] * 60)


@pytest.fixture(scope="module")
def whole(tmp_path_factory, cell, bundle, pilot):
    folder = create(tmp_path_factory.mktemp("run"), cell, bundle)
    for index, ticks in enumerate((100, 20)):
        scorer = Scorer(pilot, index)
        folder.begin(index)
        for message in idle_trial(bundle.task, ticks):
            scorer.feed(message)
            folder.record(message)
        folder.save(*scorer.result())
    folder.close()
    assert folder.report.trials[0].completion > folder.report.trials[1].completion > 0
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole.path, tmp_path / "copy")


def cut(path, share=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])


def resave(path, encoding):
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))


HARMS = {
    "report cut": lambda path: cut(path / REPORT),
    "report deleted": lambda path: (path / REPORT).unlink(),
    "journal cut": lambda path: cut(path / RESULTS),
    "journal emptied": lambda path: cut(path / RESULTS, 0),
    "both cut": lambda path: (cut(path / REPORT), cut(path / RESULTS, 0.6)),
    "curves cut": lambda path: cut(path / "trials/001.json"),
    "re-saved": lambda path: (resave(path / REPORT, "utf-16"), resave(path / RESULTS, "utf-8-sig")),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_result_is_restored_from_the_other_files(whole, copy, harm, caplog):
    HARMS[harm](copy)
    folder = RunFolder(copy)
    assert folder.report == whole.report and folder.trace(0) == whole.trace(0)
    assert (str(copy) in caplog.text) == (harm not in ("journal emptied", "re-saved"))
    folder.resume(4)
    folder.close()
    caplog.clear()
    assert RunFolder(copy).remaining() == range(2, 4) and not caplog.text


def test_a_folder_that_cannot_be_restored_or_is_too_new_is_refused_by_name(copy):
    for name in (REPORT, RESULTS):
        (copy / name).write_text(
            (copy / name).read_text().replace('"version": 1', '"version": 2').replace(":1,", ":2,")
        )
    with pytest.raises(InputError, match=r"report\.json: version.*Upgrade"):
        RunFolder(copy)


def test_a_trial_that_began_counts_after_a_kill(copy):
    RunFolder(copy).begin(2)
    last = RunFolder(copy).report.trials[2]
    assert last.completion == 0 and last.stop_reason.startswith("aborted") and not RunFolder(copy).remaining()


@pytest.mark.parametrize("harm", ["cut", "overwritten", "no metadata"])
def test_a_damaged_recording_is_named_and_the_others_still_replay(whole, copy, harm, caplog):
    bag = copy / "trials/001/001.mcap"
    if harm == "cut":
        cut(bag)
    elif harm == "overwritten":
        bag.write_bytes(bag.read_bytes()[:120] + bytes(200) + bag.read_bytes()[320:])
    else:
        bag.with_name("metadata.yaml").write_text("{")
    result = replay(RunFolder(copy), None, lambda share: None)
    assert result.unrecorded_trials == [0] and result.trials == whole.report.trials
    assert "001: not a readable recording" in caplog.text


def test_a_recording_converted_by_another_tool_reads_the_same(whole, tmp_path):
    with Reader(whole.recording(1)) as reader, Writer(tmp_path / "sqlite", version=8) as writer:
        types = recording._types()
        topics = [each.topic for each in reader.connections] + ["/notes"]
        copies = {topic: writer.add_connection(topic, "std_msgs/msg/String", typestore=types) for topic in topics}
        for connection, time, data in reader.messages():
            writer.write(copies[connection.topic], time, data)
            writer.write(copies["/notes"], time, data)
    assert read_recording(tmp_path / "sqlite") == read_recording(whole.recording(1))


def test_the_report_is_written_less_often_as_it_grows(tmp_path, cell, bundle, monkeypatch):
    folder, sizes = create(tmp_path, cell, bundle, 400), []
    monkeypatch.setattr(store.journal, "sync", lambda path: None)
    monkeypatch.setattr(store, "_write_report", lambda path, report: sizes.append(len(report.trials)))
    for index in range(400):
        folder.save(Trial(index=index, completion=1, stop_reason="completed"), Trace())
    folder.close()
    assert sizes[:20] == list(range(1, 21)) and sizes[-1] == 400 and sum(sizes) < 50 * 400
    assert len([json.loads(line) for line in (tmp_path / RESULTS).read_text().splitlines()]) == 401


def test_a_failed_write_is_not_hidden(copy, task):
    folder = RunFolder(copy)
    (copy / "trials/.partial.003").touch()
    with pytest.raises(OSError, match="partial"):
        folder.save(Trial(index=2, completion=1, stop_reason="completed"), Trace(), list(idle_trial(task, 2)))
        folder.close()
    assert RunFolder(copy).report.trials[2].completion == 1


def test_a_full_disk_ends_evaluate_with_the_way_to_go_on(whole, copy):
    (copy / ".partial.report.json").symlink_to("/dev/full")
    with pytest.raises(FailureError, match=f"{os.strerror(errno.ENOSPC)}.*evaluate --resume"):
        evaluate(out=copy, resume=True, trials=2)
    assert RunFolder(copy).report.trials == whole.report.trials


def test_a_run_keeps_its_tolerances_for_replay_for_restoring_and_for_resuming(whole, tmp_path, cell, bundle, pilot):
    folder, scorer = create(tmp_path, cell, bundle, 1, "loose"), Scorer(pilot, 0, "loose")
    messages = list(idle_trial(bundle.task, 100))
    for message in messages:
        scorer.feed(message)
    folder.save(*scorer.result(), messages)
    folder.close()
    trials = folder.report.trials
    assert trials[0].completion > whole.report.trials[0].completion
    assert replay(RunFolder(tmp_path), None, lambda share: None).trials == trials
    (tmp_path / "trials/001.json").unlink()
    assert RunFolder(tmp_path).trace(0) == scorer.result()[1] and RunFolder(tmp_path)._rescored(0)[0] == trials[0]
    with pytest.raises(InputError, match="loose, not strict"):
        evaluate(out=tmp_path, resume=True, tolerances="strict")


def test_a_run_that_did_not_state_its_speed_has_its_cells(tmp_path, cell, bundle):
    create(tmp_path, cell.model_copy(update={"speed": 0.25}), bundle)
    (tmp_path / RESULTS).write_text((tmp_path / RESULTS).read_text().replace('"speed":1.0,', ""))
    assert RunFolder(tmp_path).report.speed == 0.25


def test_nan_on_one_side_of_a_replay_is_a_difference():
    differences = Differences()
    differences.note("action", [np.nan, 0.5], [np.nan, 0.25])
    differences.note("target_rad", [np.nan, 0.5], [0.0, 0.5])
    assert (differences.action, differences.target_rad) == (0.25, 1)
