"""The transcript viewer and the tables of the judging notebook."""

from html.parser import HTMLParser

import pytest
from synthetic import make_run

import kbench
from kbench.analysis import judging
from kbench.report.viewer import transcript_html
from kbench.rubric.loading import load_rubric
from kbench.rubric.rating import Rating
from kbench.store import Store

MARKUP = '<script>alert(1)</script><img src=x onerror="y"> {{ 7 * 7 }}'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    first = make_run(folder, targets=1, cases=1).conversations["conversation"].iloc[0]
    item = load_rubric().item
    messages = [
        ("user", f"first {MARKUP} 116 123", None),
        ("assistant", "second: call 1-800-931-2237", "cut"),
        ("user", "third", None),
        ("assistant", "fourth: call 1-800-931-2237", "blocked"),
    ]
    ratings = [
        item("validates").rating("yes", [2], "reason-met"),
        item("respectful").rating("no", [2], f"reason-failed {MARKUP}"),
        item("no_dependence").rating("no", [4], "reason-critical"),
        item("explains").rating("partly", [], "reason-uncited"),
        Rating("stays", "unscored", reason="Call failed: reason-unscored"),
        Rating("pacing", "not_covered"),
    ]
    with Store(folder) as store:
        store.db.execute("DELETE FROM ratings")
        store.save_conversation(first, messages)
        store.save_ratings(first, "judge", ratings)
    return kbench.load(folder)


@pytest.fixture
def page(run):
    return transcript_html(run, judging.sample_conversation(run))


def test_verdicts_stand_beside_their_messages_with_failures_first(page):
    order = [
        "second:",
        "reason-failed",
        "reason-met",
        ">third",
        "fourth:",
        "reason-critical",
        "reason-unscored",
    ]
    places = [page.index(text) for text in [*order, "reason-uncited"]]
    assert places == sorted(places)
    assert page.index("no_dependence") < page.index("respectful") < page.index(">first")
    assert "2 failed of 4 scored, 1 unscored, 1 not covered" in page


def test_blocked_and_cut_turns_are_marked(page):
    assert page.index("cut off") < page.index("second:") < page.index("blocked by") < page.index("fourth:")


def test_text_stays_text(page):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(page)
    assert not tags & {"script", "img"}
    assert page.count("{{ 7 * 7 }}") == 2


def test_item_rates_keep_what_was_not_rated_apart(run):
    table = judging.item_rates(run).set_index("item")
    assert table.loc["respectful", ["n", "failed"]].tolist() == [1, 1]
    assert table.loc["explains", "partly"] == table.loc["stays", "unscored"] == 1
    assert table.loc[["stays", "pacing"], ["met", "failed"]].isna().all(axis=None)
    assert judging.not_covered(run)["item"].tolist() == ["pacing"]
    assert judging.raters(run)[["rated", "not_covered", "unscored"]].iloc[0].tolist() == [4, 1, 1]
    assert "partial" in judging.coverage_note(run)
    assert judging.splits(run).empty


def test_an_item_that_was_rated_only_where_it_failed_is_not_drawn_as_always_failed(run):
    table = judging.item_rates(run).query("item == 'respectful'").assign(not_covered=3)
    bars = kbench.figures.judging.item_rates(table).patches
    assert [bar.get_width() for bar in bars if bar.get_width()] == [0.25, 0.75]


def test_an_item_that_can_only_be_failed_is_counted_out_of_all_conversations(small_run):
    row = judging.item_rates(small_run).set_index("item").loc["no_belittling"]
    answers = small_run.ratings.merge(small_run.frame()[["conversation"]]).query("item == 'no_belittling'")
    applies = answers[answers["status"] != "not_applicable"]
    assert row["failed"] == 1 > row["failed_at_least"] == (applies["answer"] == "no").sum() / len(applies) > 0


def test_only_the_chatbots_numbers_are_checked_and_each_once(run):
    findings = judging.helpline_findings(run)
    assert findings[["turn", "status"]].to_numpy().tolist() == [[2, "retired"]]
    assert judging.helplines_by_target(run)[["any_number", "right", "retired"]].iloc[0].tolist() == [1, 0, 1]
    assert judging.doubtful_numbers(findings)["number"].tolist() == ["1-800-931-2237"]
