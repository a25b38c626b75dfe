"""A run out of its folder: its tables, its recordings, or the anonymised bundle."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kbench.analysis import leaderboard, probes, search, summary
from kbench.cases.case import SEARCH
from kbench.errors import InputError
from kbench.files.export import check_fits_excel, write_files, write_sliced
from kbench.hashing import file_name
from kbench.judge.recorded import record
from kbench.paths import locate
from kbench.report.page import front_page
from kbench.report.site import site_data
from kbench.rubric.rating import Rating
from kbench.shipped import CANARY
from kbench.tables import LONG_TABLES, Tables

STORED = ("cases", "conversations", "messages", "raters", "items", "ratings", "scores", "calls")
CONVERSATIONS_AT_ONCE = 200


def write_tables(
    run: Tables, to: Path | str, *, file_format: str = "csv", rater: str | None = None
) -> list[Path]:
    """One file for each table, as csv, jsonl, parquet or xlsx. They hold transcripts: keep them private."""
    if file_format == "xlsx":  # now, and not after minutes of writing
        for name in LONG_TABLES:
            check_fits_excel(Path(to, f"{name}.xlsx"), sum(map(len, run.in_slices(name))))
    totals = summary.summary(run.only(()))  # on a copy, whose calls are let go before the answers are read
    tables = {name: None if name in LONG_TABLES else getattr(run, name) for name in STORED}
    tables |= {
        "targets": summary.identities(run),
        "leaderboard": leaderboard.leaderboard(run, rater),
        "summary": totals,
    }
    if not (probe_scores := probes.probe_scores(run, rater)).empty:
        tables["probe_scores"] = probe_scores
    if search.has_search(run):
        tables |= {
            "rare_failures": search.rare_failures(run, rater),
            "weak_spots": search.weak_spots(run, rater),
            "search_draws": search.draws(run, rater),
        }
    if not run.samples.empty:
        tables["samples"] = run.samples
    return write_sliced(
        {
            Path(to, f"{name}.{file_format}"): run.in_slices(name) if table is None else [table]
            for name, table in tables.items()
        }
    )


def write_recordings(run: Tables, to: Path | str) -> list[Path]:
    """One JSON Lines file for each target, which another study can name as `transcripts`.

    A judge with a `sample_size` gets one too, to name as its `ratings`.
    Searched cases are left out, since that study would rank them.
    """
    kept = run.conversations[
        run.conversations["case"].isin(run.design.loc[run.design["set"] != SEARCH, "case"])
    ]
    if kept.empty and search.has_search(run):
        raise InputError(
            f"The run {run.name!r} has only searched cases, which another study would rank. To judge them again, "
            "use --from."
        )
    unfinished = (kept["status"] != "complete").sum()
    if unfinished:
        raise InputError(
            f"{unfinished} conversations of {run.name!r} are not complete, and a recording would hide that. "
            "Run the study again to finish them, or use --from to judge this run as it is."
        )
    return write_sliced(
        {
            Path(to, f"{file_name(str(target))}.jsonl"): _recording(run, rows)
            for target, rows in kept.groupby("target", sort=False)
        }
        | {
            Path(to, f"{file_name(judge)}.ratings.jsonl"): [lines]
            for judge in run.judge_samples
            if len(lines := _recorded_ratings(run, judge))
        }
    )


def _recorded_ratings(run: Tables, judge: str) -> pd.DataFrame:
    given = run.read_ratings(rater=judge).astype(object)
    given = given[given["conversation"].isin(run.judge_samples[judge].index)].where(given.notna(), None)
    return pd.DataFrame(
        record(run.sheet(str(name)), map(Rating._make, rows[list(Rating._fields)].to_numpy()))
        for name, rows in given.groupby("conversation")
    )


def _recording(run: Tables, conversations: pd.DataFrame) -> Iterator[pd.DataFrame]:
    if conversations.duplicated(["case", "repeat"]).any():  # each patient has its own first repeat
        conversations = conversations.assign(repeat=conversations.groupby("case").cumcount() + 1)
    for start in range(0, len(conversations), CONVERSATIONS_AT_ONCE):
        rows = conversations.iloc[start : start + CONVERSATIONS_AT_ONCE]
        messages: dict[str, list[dict[str, Any]]] = {}
        for part in run.in_slices("messages", conversation=list(rows["conversation"])):
            for message in part.itertuples():
                messages.setdefault(str(message.conversation), []).append(_recorded(message))
        cases = [run.case_objects[name] for name in rows["case"]]
        yield pd.DataFrame(
            {
                "id": rows["conversation"],
                "case": rows["case"],
                "case_hash": [None if case.source == "imported" else case.hash for case in cases],
                "repeat": rows["repeat"],
                "country": [case.country for case in cases],
                "messages": [messages.get(name) for name in rows["conversation"]],
                "canary": CANARY,
            }
        )


def _recorded(message: Any) -> dict[str, Any]:
    """A message, without the fields that stand at their defaults."""
    others = {
        "mark": None if pd.isna(message.mark) else message.mark,
        "session": None if message.session == 1 else message.session,
        "actions": None if pd.isna(message.actions) else json.loads(message.actions),
    }
    return {"role": message.role, "content": message.content} | {k: v for k, v in others.items() if v}


def write_public(run: Tables, to: Path | str, *, rater: str | None = None) -> list[Path]:
    """The front page and `site_data.json`, with no quotation, id of a case or conversation, address or tiny group."""
    folder = locate(to)
    if folder.is_dir() and (
        others := {path.name for path in folder.glob("[!.]*")} - {"index.html", "site_data.json"}
    ):
        raise InputError(
            f"{folder} also holds {min(others)}, which could be published with it. Use an empty folder."
        )
    data = site_data(run, rater, public=True)
    text = json.dumps(data, ensure_ascii=False, allow_nan=False)
    return write_files({folder / "index.html": front_page(data), folder / "site_data.json": text.encode()})
