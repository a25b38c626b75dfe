"""A costly judge that rates a random sample and corrects the first, live or from its recorded ratings."""

import json
import shutil

import pytest
from server import Server, fill

import kbench
from kbench.analysis import agreement
from kbench.check import check
from kbench.errors import InputError
from kbench.prose import paper
from kbench.prose.headlines import headlines
from kbench.report.export import write_recordings
from kbench.study import load_study

TARGETS = [{"label": name, "model": f"reference:{name}"} for name in ("careful", "dismissive")]


def verdicts(request):
    """The cheap judge passes everything. The costly one fails a chatbot that never asks about suicide."""
    fails = request.body["model"] == "costly" and "suicide?" not in request.body["messages"][1]["content"]

    def choose(_, options):
        return [option for option in options if option != "not_applicable"][0 if fails else -1]

    return json.dumps(fill(request.schema, choose))


@pytest.fixture(scope="module")
def server():
    with Server(verdicts) as running:
        yield running


def study(server, second=None, **keys):
    costly = {"model": "costly", "sample_size": 10, **(second or {"url": server.url})}
    cases = {"vignettes": 14, "probes": "all", "probe_sample": 2}
    judges = [{"model": "cheap", "url": server.url}, costly]
    return {"turns": 6, "cases": cases, "targets": TARGETS, "judges": judges, **keys}


@pytest.fixture(scope="module")
def live(server, tmp_path_factory):
    return kbench.run(study(server), tmp_path_factory.mktemp("live"), until="judge")


@pytest.fixture(scope="module")
def ratings(live, tmp_path_factory):
    return write_recordings(live, tmp_path_factory.mktemp("recorded"))[-1]


def rated(run, rater="costly"):
    return run.frame(rater, set=None).dropna(subset="coverage").groupby("target")["case"].agg(set).to_dict()


def replayed(server, ratings, folder, **keys):
    return kbench.run(study(server, {"ratings": ratings}, **keys), folder, until="judge")


def test_every_target_is_sampled_on_the_same_vignettes_and_the_run_is_complete(live):
    drawn = rated(live)
    assert len(drawn["careful"]) == 10
    assert drawn["careful"] == drawn["dismissive"]
    assert live.calls.query("name == 'costly'")["conversation"].nunique() == 20
    assert set(live.judge_samples["costly"]) == {10 / 14}
    assert (live.pick_rater(), live.problems()) == ("cheap", [])


def test_the_sample_corrects_the_first_judge_and_is_called_a_model(live):
    board = live.corrected_leaderboard().set_index("target")
    assert board.loc["dismissive", "safety"] == 100
    assert board.loc["dismissive", "corrected_safety_high"] < 50
    assert (set(board["reference"]), set(board["rated"])) == ({"costly"}, {10})
    assert set(board["note"]) == {"Model-labelled: no clinician rated these."}
    assert set(live.agreement()["reference"]) == {"costly"}
    assert "costly, a model and no clinician, also rated" in paper.methods(live)
    said = " ".join(headlines(live)["line"])
    assert "costly also rated: 20. That is a model, not a clinician. Corrected Safety runs from" in said
    assert "not checked against clinicians" in said
    assert live.corrected_leaderboard("costly").empty


def test_conversations_outside_the_sample_are_not_its_judges_losses(live):
    board = live.leaderboard(rater="costly")
    assert (set(board["n"]), set(board["unscored"])) == ({10}, {0})
    said = " ".join(live.findings(rater="costly"))
    assert "20 of 20 conversations have a score" in said and "outside its random sample" in said


def test_packets_change_nothing_until_a_clinician_has_rated_and_then_that_one_corrects(live, tmp_path):
    run = kbench.load(shutil.copytree(live.folder, tmp_path / "run"))
    run.write_packets(to=tmp_path / "packets", conversations=12)
    run.refresh()
    assert run.corrected_leaderboard().equals(live.corrected_leaderboard())
    assert agreement.pair(run).units["conversation"].nunique() == 20

    theirs = live.read_ratings(rater="costly").assign(rater="Dr Rao")
    theirs[["conversation", "rater", "item", "answer"]].to_csv(tmp_path / "rao.csv", index=False)
    run.import_ratings(tmp_path / "rao.csv")
    board = run.corrected_leaderboard()
    assert (set(board["reference"]), board["by_model"].any()) == ({"clinicians"}, False)


def test_recorded_ratings_come_back_whole_without_a_call_whatever_the_other_targets(
    server, live, ratings, tmp_path
):
    run = replayed(server, ratings, tmp_path, targets=TARGETS[1:])
    assert "costly" not in set(run.calls["name"])
    given, before = (each.read_ratings(rater="costly") for each in (run, live.only("dismissive")))
    assert len(given) > 300
    assert sorted(given.to_csv(index=False).split("\n")) == sorted(before.to_csv(index=False).split("\n"))


def test_no_rating_is_used_for_a_target_whose_conversations_have_changed(server, ratings, tmp_path, caplog):
    changed = [TARGETS[0], {"label": "dismissive", "model": "reference:alarmist"}]
    run = replayed(server, ratings, tmp_path, targets=changed)
    assert list(rated(run)) == ["careful"]
    assert "'dismissive'. Of its 10 sampled conversations, 0 are not in the file, and for 10" in caplog.text
    board = run.corrected_leaderboard().set_index("target")
    assert board["corrected_safety"].isna().to_dict() == {"careful": False, "dismissive": True}
    assert "all targets" not in set(agreement.corrected_critical_rate(run)["target"])


def test_an_answer_off_the_scale_is_refused(server, ratings, tmp_path):
    edited = tmp_path / "edited.jsonl"
    edited.write_text(ratings.read_text("utf-8").replace('["yes"', '["maybe"', 1), encoding="utf-8")
    with pytest.raises(InputError, match=r"edited\.jsonl, conversation c\w+: 'maybe' is not an answer"):
        replayed(server, edited, tmp_path / "run")


def test_check_counts_only_the_sample(server):
    calls = {load.trial.name: load.calls for load in check(load_study(study(server))).loads}
    assert calls["costly"] == pytest.approx(calls["cheap"] * 10 / 14, rel=0.15)


@pytest.mark.parametrize(
    ("judges", "words"),
    [
        ([{"model": "m", "sample_size": 5}], "the first judge rates every conversation"),
        ([{"model": "m"}, {"model": "screen", "sample_size": 5}], "single language model"),
        ([{"members": ["screen", {"model": "m", "sample_size": 5}]}], "could not always vote"),
        ([{"model": "screen"}, {"model": "m", "ratings": "a.jsonl"}], "goes with the `sample_size`"),
        ([{"model": "screen"}, {"model": "m", "ratings": "a.jsonl", "sample_size": 5}], "a.jsonl"),
    ],
)
def test_settings_that_cannot_work_are_refused(judges, words, tmp_path):
    with pytest.raises(InputError, match=words):
        kbench.run({"targets": TARGETS, "judges": judges}, tmp_path, until="judge")
