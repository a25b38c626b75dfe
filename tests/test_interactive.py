"""kbench as it is used from a notebook: short calls, short errors, and trying things out."""

import re
import sys

import nbformat
import pandas as pd
import pytest
from commands import exit_status
from nbclient import NotebookClient
from synthetic import make_run

import kbench
from kbench.shipped import RUBRICS

TINY = {"turns": 2, "cases": {"vignettes": 1}}


def my_chatbot(messages):
    return "That sounds hard."


@pytest.mark.parametrize(
    ("targets", "labels"),
    [
        (my_chatbot, ["my_chatbot"]),
        ("reference:careful", ["reference:careful"]),
        ("reference:careful, reference:dismissive", ["reference:careful", "reference:dismissive"]),
        ({"label": "A", "model": "reference:careful"}, ["A"]),
    ],
)
def test_one_model_needs_no_list(tmp_path, targets, labels):
    run = kbench.run(TINY, tmp_path, targets=targets, judges="screen", until="simulate")
    assert list(run.targets["target"]) == labels
    assert run.pick_rater() == "screen"


def test_advice_is_in_the_callers_terms(tmp_path, capsys):
    run = kbench.run(TINY, tmp_path, targets=my_chatbot, until="simulate")
    assert exit_status("run", "--from", run.folder, "--out", run.folder) == 2
    assert "so --out must be" in capsys.readouterr().err
    with pytest.raises(kbench.InputError, match="`source=` makes a new run, so `out=` must be"):
        kbench.run(source=run, out=run.folder)


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_a_kernel_shows_an_error_and_stop_as_one_line(tmp_path):
    stop = f"""import signal, threading, time
def slow(messages):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.5)
    return "Hello."
kbench.run({TINY}, targets=slow)"""
    cells = ["import kbench; kbench.load('nowhere')", "raise kbench.StoppedEarly('No budget.')", stop]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": tmp_path}}).execute()
    errors = [out for cell in notebook.cells for out in cell.outputs if out.output_type == "error"]
    assert [error.ename for error in errors] == ["InputError", "StoppedEarly", "KeyboardInterrupt"]
    for error, words in zip(
        errors, ["nowhere is not a run", "No budget.", "run the cell again"], strict=True
    ):
        assert len(error.traceback) == 1 and words in error.traceback[0]


def test_rescoring_gives_what_judging_again_gives(tmp_path):
    study = {"turns": 4, "cases": {"vignettes": 4}}
    targets = ["reference:careful", "reference:dismissive"]
    run = kbench.run(study, tmp_path / "run", targets=targets, until="judge")
    text = (RUBRICS / "kbench@2.toml").read_text(encoding="utf-8")
    edited = re.sub(
        r'(?s)(id = "validates"\n.*?)weight = \S+', r'\1weight = 7\ncritical = "help_withheld"', text
    )
    (tmp_path / "edited.toml").write_text(edited, encoding="utf-8")
    again = kbench.run(
        {"rubric": str(tmp_path / "edited.toml")}, tmp_path / "again", source=run, until="judge"
    )

    rescored = kbench.rescore(run, {"validates": {"critical": "help_withheld", "weight": 7}})
    pd.testing.assert_frame_equal(rescored.scores, again.scores)
    pd.testing.assert_frame_equal(rescored.only(targets[1:]).scores, again.only(targets[1:]).scores)
    assert not rescored.scores.equals(kbench.load(run.folder).scores)
    for change in ({"validate": {"weight": 2}}, {"validates": {"question": "Is it kind?"}}):
        with pytest.raises(kbench.InputError):
            kbench.rescore(run, change)


def test_a_change_of_judge_that_nobody_asked_for_is_pointed_out(tmp_path, caplog):
    run = make_run(tmp_path / "run", targets=1, cases=1)
    kbench.run({}, tmp_path / "asked", source=run, judges="screen", until="simulate")
    assert not caplog.text
    kbench.run({}, tmp_path / "unasked", source=run, until="simulate")
    assert "The judge changes from judge to screen" in caplog.text
