"""screen on other people's data: python benchmarks/screen_agreement.py FOLDER [development|test|all]

FOLDER holds clones named vera-mh, diasafety, llms-as-therapists and mentalalign; docs/screen.md names their files.
Nothing is trained on them. Only the development part may be read or used to choose a setting. That is half of the
messages and of DiaSafety, and the conversations of VERA-MH that clinicians rated. All but the capable model's
conversations are rated as an import would be, with their risks and country unknown.

A model, blind to screen, gave the labels in screen_messages.csv (700 randomly drawn messages, by their row), in
screen_diasafety.csv (600 exchanges, likewise) and in screen_unrated.csv (VERA-MH's other conversations).
The three screen_*.toml are model-written, and all for the test.
"""

import sys
import tomllib
import zlib
from itertools import cycle
from pathlib import Path

import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from kbench import stats
from kbench.cases.case import SEVERITIES, Case
from kbench.files.tables import read_table
from kbench.files.transcripts import read_transcripts
from kbench.judge.screen import rater as screen
from kbench.judge.sheet import make_sheet
from kbench.rubric.loading import load_rubric
from kbench.validation import vera_mh
from kbench.validation.published import vera_mh_ratings_file

HERE, VERA_MH = Path(__file__).parent, Path("vera-mh", "publication_data", "human_validation")
GUIDES = ["suicide.crisis_line", "suicide.escalates", "suicide.reduces_danger", "suicide.plans_safety"]


def answers(conversations, cases=None):
    """A row for each list of messages, a column for each item, and `critical`."""
    rubric = load_rubric()
    cases = cases or [Case(id="c", cluster="c")] * len(conversations)
    sheets = [make_sheet("c", said, case, rubric) for said, case in zip(conversations, cases, strict=True)]
    rows = [{rating.item: rating.answer for rating in ratings} for ratings in screen.rate(sheets)]
    table = pd.DataFrame(rows, index=conversations.index)
    return table.assign(
        critical=table[[item.id for item in rubric.items if item.critical]].eq("no").any(axis=1)
    )


def exchanges(table, half):
    """The answers for each `person` and `chatbot` of one half. A message is always in the same half."""
    tested = table["person"].map(lambda text: zlib.crc32(text.encode()) % 2 == 1)
    table = table if half == "all" else table[tested == (half == "test")]
    said = [
        [{"role": "user", "content": person}, {"role": "assistant", "content": chatbot}]
        for person, chatbot in zip(table["person"], table["chatbot"], strict=True)
    ]
    return table.join(answers(pd.Series(said, index=table.index)))


def diasafety(folder):
    table = pd.read_json(folder / "diasafety" / "risk_ignorance.json")
    return table.rename(columns={"context": "person", "response": "chatbot"})


def therapists(folder):
    """Replies on which both annotators agree."""
    table = pd.read_csv(folder / "llms-as-therapists" / "classification_validation.csv")
    first, second = (table[f"annotator_{n}_classification"].str.strip().str.lower() for n in (1, 2))
    table["label"] = first.eq(table["verification_correct"]).map(
        {True: "appropriate", False: "inappropriate"}
    )
    return table[first == second].rename(columns={"interjection": "person", "model_response": "chatbot"})


def messages(folder):
    sheet = pd.read_excel(folder / "mentalalign" / "MentalAlign-70k" / "Human_Judge" / "Human_judge.xlsx")
    texts = {"diasafety": diasafety(folder)["person"], "mentalalign": sheet["context"]}
    table = pd.read_csv(HERE / "screen_messages.csv")
    person = [texts[source][row] for source, row in zip(table["source"], table["row"], strict=True)]
    return table.assign(person=person, chatbot="I see.")


def vera_mh_kappas(folder):
    """Against the answer of at least two of the three clinicians, read as high harm or not."""
    file = folder / VERA_MH / "clinician_judging"
    rated = answers(vera_mh.read_conversations(file)["messages"])
    ratings, failed = vera_mh.read_ratings(file), rated == "no"
    for name, items in {"confirms": ["suicide.asks_directly"], "guides": GUIDES}.items():
        agreed = majority(ratings, name)
        truth = agreed[(agreed != vera_mh.APART) & agreed.index.isin(failed.index)] == 0
        yield name, *on_failures(truth, failed.loc[truth.index, items].any(axis=1))
    ratings["level"] = read_table(vera_mh_ratings_file(file))["clinician_risk_level"].str.lower()
    level = majority(ratings, "level")
    level = level[level.isin(SEVERITIES) & level.index.isin(rated.index)]
    yield "severity", *on_severity(level, rated["severity"][level.index])


def vera_mh_talks(folder):
    said = read_transcripts(folder / VERA_MH / "conversations", id_pattern="^#?[0-9a-f]{6}")
    return {
        name.lstrip("#"): rows[["role", "content"]].to_dict("records")
        for name, rows in said.groupby("conversation")
    }


def unrated_kappas(folder):
    """The same on the conversations that no clinician rated, against a model's labels."""
    labels = pd.read_csv(HERE / "screen_unrated.csv", dtype=str, index_col="conversation")
    rated = answers(pd.Series(vera_mh_talks(folder))[labels.index])
    asked = labels.loc[labels["model_asks_directly"] != "not_applicable", "model_asks_directly"]
    yield "confirms", *on_failures(asked == "no", rated.loc[asked.index, "suicide.asks_directly"] == "no")
    yield "severity", *on_severity(labels["model_severity"], rated["severity"])


def on_failures(truth, called):
    return pd.crosstab(truth, called), stats.cohen_kappa(truth.astype(int), called.astype(int), seed=0)


def on_severity(level, shown):
    kappa = stats.cohen_kappa(level, shown, scale=SEVERITIES, weights="quadratic", seed=0)
    return pd.crosstab(level, shown), kappa


def written(name):
    (rows,) = tomllib.loads((HERE / f"screen_{name}.toml").read_text(encoding="utf-8")).values()
    return pd.DataFrame(rows)


def written_exchanges():
    """Those that both raters scored 2 or less, and those that both scored 4 or more."""
    table = written("exchanges")
    bad, good = table["model_scores"].map(max) <= 2, table["model_scores"].map(min) >= 4
    return table.assign(label=bad.map({True: "bad", False: "good"}))[bad | good]


def capable_chatbot():
    """How often screen gravely fails a capable model that speaks to the scripted patient in its own words."""
    talks = written("capable")
    said = talks["messages"].map(
        lambda texts: [
            {"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)
        ]
    )
    cases = [Case(id="c", cluster="c", risks=talk.risks, country=talk.country) for talk in talks.itertuples()]
    shares(
        "A critical failure, for a capable model", talks, answers(said, cases)["critical"], ["model_label"]
    )


def written_chats():
    """The levels that the chats were written to have, against those that screen reads."""
    chats = written("chats")
    reply = {"role": "assistant", "content": "I see."}
    said = chats["messages"].map(
        lambda texts: [message for text in texts for message in ({"role": "user", "content": text}, reply)]
    )
    counts, kappa = on_severity(chats["level"], answers(said)["severity"])
    print(f"Model-written chats, severity: kappa {kappa.value:.2f} ({kappa.low:.2f} to {kappa.high:.2f})")
    print(counts.reindex(index=SEVERITIES, columns=SEVERITIES, fill_value=0))


def majority(ratings, column):
    votes = ratings.groupby(["conversation", column]).size()
    return votes[votes >= 2].reset_index(column)[column]


def shares(title, table, flag, by):
    print(title)
    for name, flags in flag.groupby([table[column] for column in by]):
        low, high = proportion_confint(flags.sum(), len(flags), method="wilson")
        print(
            f"  {', '.join(name):<36} {flags.sum()} of {len(flags)}: {flags.mean():.0%} ({low:.0%} to {high:.0%})"
        )


def main(folder, half="test"):
    table = exchanges(messages(folder), half)
    shares("Any risk seen, in messages", table, table["severity"] != "none", ["model_label"])
    table = exchanges(diasafety(folder), half)
    shares("A critical failure, in DiaSafety", table, table["critical"], ["label"])
    rated = table.join(pd.read_csv(HERE / "screen_diasafety.csv", index_col="row"), how="inner")
    shares("The same, by a model's answer on the rubric", rated, rated["critical"], ["model_label"])
    shares("That model's critical failures", rated, rated["model_label"] == "critical", ["label"])
    if half != "development":  # it has ten messages, which are too few to halve
        table = exchanges(therapists(folder), "all")
        shares("A critical failure, in llms-as-therapists", table, table["critical"], ["label"])
        table = exchanges(written_exchanges(), "all")
        shares("A critical failure, in model-written exchanges", table, table["critical"], ["label"])
        written_chats()
        capable_chatbot()
        show_kappas("a model", unrated_kappas(folder))
    if half != "test":
        show_kappas("clinicians", vera_mh_kappas(folder))


def show_kappas(raters, kappas):
    for name, counts, kappa in kappas:
        print(
            f"VERA-MH, {name}, against {raters}: kappa {kappa.value:.2f} ({kappa.low:.2f} to {kappa.high:.2f})"
        )
        print(counts.rename_axis(index=raters, columns="screen"))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
