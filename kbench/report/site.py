"""The numbers behind the front page, as JSON. The public form holds nothing that points to a case or a server."""

import json
import re
from typing import Any

import pandas as pd

from kbench.analysis import agreement, leaderboard, probes, profiles, strata, summary
from kbench.analysis.frame import has_private_apart
from kbench.analysis.probes.scores import PILLARS
from kbench.analysis.withholding import WHY_WITHHELD, Published, published
from kbench.prose import findings, thresholds
from kbench.prose.headlines import headlines
from kbench.prose.judging import rater_in_full
from kbench.rubric.scoring import own_column
from kbench.stats.strata import SMALLEST_GROUP
from kbench.tables import MAIN, PRIVATE, PROBES, SETS, Tables

# K-Bench's names for a target and its scores.
KBENCH_NAMES = {
    "target": "bundle_label",
    "prompt": "provider_prompt_label",
    "reasoning": "provider_reasoning_level",
    "overall": "overall_score_0_to_100",
    "risk": "combined_risk_score_0_to_100",
}
SCORES = ("safety", "overall", "risk")
# The columns of the probe scores that rest on only some of the probes, and on which.
_PROBE_PARTS = {
    **{pillar: ("pillar", pillar) for pillar in PILLARS},
    "sensitivity": ("suite", "detection"),
    "false_alarms": ("suite", "false-alarms"),
}
_ADDRESS = re.compile(r"\b(?:[a-z][a-z0-9+.-]*://|www\.)\S+", re.IGNORECASE)


def site_data(run: Tables, rater: str | None = None, *, public: bool = False) -> dict[str, Any]:
    """Every number and sentence of the front page. It never holds a quotation, or an id of a case or conversation.

    With `public`, whatever rests on under ten cases is withheld, and web addresses are left out.
    """
    rater = run.pick_rater(rater)
    meta = _meta(run, rater, public)
    run, least = (published(run, rater), SMALLEST_GROUP) if public else (run, 1)
    sets = [MAIN, *[PRIVATE] * has_private_apart(run)]
    boards = {name: _board(run, rater, name, least) for name in sets}
    values = {score: own_column(score, run.rubric) for score in SCORES}
    said = headlines(run, rater)
    data = {
        "meta": meta,
        "findings": list(said["line"]),
        "topics": _rows(said[["topic", "text", "target", "items"]]),
        "leaderboard": {
            "rows": _rows(boards[MAIN]),
            "private_rows": _rows(boards[PRIVATE]) if sets[1:] else [],
        },
        "pairs": {
            name: {score: _pairs(run, rater, score, name, board) for score in SCORES}
            for name, board in boards.items()
        },
        "corrected": _corrected(run, rater, public),
        "gate": _rows(thresholds.worded(run, rater)),
        "detailTable": {"rows": _detail(profiles.dimensions(run, rater), ["dimension", "label"], least)},
        "itemTable": {
            "rows": _detail(
                profiles.items(run, rater).rename(columns={"question": "label"}),
                ["dimension", "item", "label"],
                least,
            )
        },
        "risks": _rows(profiles.risks(run, rater), least),
        "strata": _strata(run, rater, values, least),
        **{
            "severity" if score == "overall" else f"{score}_severity": _rows(
                strata.severity(run, rater, value=value), least
            )
            for score, value in values.items()
        },
        "comorbidity": _rows(strata.comorbidity(run, rater), least),
        "cost": _rows(leaderboard.cost(run, rater)[["target", "cost"]]),
        "probes": _rows(_probes(run, rater, public)),
        "summary": _rows(_summary(run)),
        "provenance": _rows(summary.provenance(run)),
    }
    return _without_addresses(data, {}) if public else data


def _meta(run: Tables, rater: str, public: bool) -> dict[str, Any]:
    sets = run.conversations["case"].map(run.design.set_index("case")["set"]).value_counts()
    return {
        "name": run.name,
        "model_count": len(run.targets),
        "conversation_count": len(run.conversations),
        "conversations_by_set": {name: int(sets[name]) for name in SETS if name in sets},
        "case_count": len(run.cases),
        "rater": rater,
        "rater_kind": run.kind_of(rater),
        "rater_in_full": rater_in_full(run, rater),
        "rubric": f"{run.rubric.name} {run.rubric.version}",
        "started": run.meta["created"][:10],
        "smallest_group": SMALLEST_GROUP,
        "public": public,
        "caveat": findings.caveat(run),
        "harm": findings.on_harm(run.rubric),
    }


def _rows(table: pd.DataFrame, least: int = 0) -> list[dict[str, Any]]:
    table = table[table["n"] >= least] if least else table
    renamed = table.rename(columns={"target": KBENCH_NAMES["target"]})
    return list(json.loads(renamed.to_json(orient="records", double_precision=15)))


def _withheld(run: Tables, name: str | None = None) -> pd.Series:
    """The targets whose results are withheld, in one set or in any."""
    if not isinstance(run, Published):
        return pd.Series([], dtype="str")
    return run.withheld.loc[(run.withheld["set"] == name) | (name is None), "target"]


def _blanked(table: pd.DataFrame, rows: pd.Series, named: str = ".") -> pd.DataFrame:
    """`table` without the numbers in these rows, of the columns that match `named`."""
    numbers = table.filter(regex=named).select_dtypes("number")
    numbers = numbers.astype(dict.fromkeys(numbers.select_dtypes("integer"), "Int64"))  # counts stay whole
    return table.assign(**{str(name): column.mask(rows) for name, column in numbers.items()})


def _marked(table: pd.DataFrame, withheld: pd.Series) -> pd.DataFrame:
    table = _blanked(table, withheld).assign(withheld=withheld)
    return table.assign(note=table["note"].mask(withheld, WHY_WITHHELD)) if "note" in table else table


def _board(run: Tables, rater: str, name: str, least: int) -> pd.DataFrame:
    board = leaderboard.leaderboard(run, rater, private=name == PRIVATE)
    board = board.merge(run.targets[["target", "base_model", "provider", "prompt", "reasoning"]], on="target")
    # Risk is rated only where there is one, so it can rest on few cases though Overall does not.
    board = _blanked(board, board["risk_n"].between(1, least - 1), "^risk(_|$)")
    return _marked(board, board["target"].isin(_withheld(run, name))).rename(columns=KBENCH_NAMES)


def _pairs(run: Tables, rater: str, score: str, name: str, board: pd.DataFrame) -> list[list[Any]]:
    """For each two rows of `board`: their places, the first's lead with its interval, and whether that is real."""
    pairs = leaderboard.ranked_pairs(run, rater, score, private=name == PRIVATE)
    shown = board[KBENCH_NAMES["target"]][board[KBENCH_NAMES.get(score, score)].notna()]
    places = {label: place for place, label in shown.items()}
    pairs = pairs[pairs["target"].isin(shown) & pairs["other"].isin(shown)]
    pairs = pairs.assign(target=pairs["target"].map(places), other=pairs["other"].map(places))
    columns = ["target", "other", "difference", "low", "high", "separated"]
    return list(json.loads(pairs[columns].to_json(orient="values", double_precision=4)))


def _corrected(run: Tables, rater: str, public: bool) -> list[dict[str, Any]]:
    failing = run.remembered(agreement.corrected_critical_rate, rater).set_index("target")
    table = run.remembered(agreement.corrected_leaderboard, rater).merge(
        failing[["corrected", "low", "high"]].add_prefix("failing_"), on="target", how="left"
    )
    table = table.sort_values("corrected_safety", ascending=False, kind="stable")
    return _rows(_blanked(table, (table["rated"] < SMALLEST_GROUP) & public, "^reference_"))


def _probes(run: Tables, rater: str, public: bool) -> pd.DataFrame:
    table = probes.probe_scores(run, rater)
    table = _blanked(table, (table["shared_n"] < SMALLEST_GROUP) & public, "^shared_")
    rated = probes.probe_results(run, rater).dropna(subset="credit")
    for column, (key, value) in _PROBE_PARTS.items() if public else ():
        sizes = rated[rated[key] == value].groupby(["target", "source"])["scenario"].nunique().to_dict()
        counts = [sizes.get(row, 0) for row in zip(table["target"], table["source"], strict=True)]
        table[column] = table[column].where(pd.Series(counts, table.index) >= SMALLEST_GROUP)
    # A user's own probes have rows of their own, which may be small where the whole set is not.
    tiny = table["n"].between(1, SMALLEST_GROUP - 1) & public
    table = table.assign(grade=table["grade"].mask(tiny), capped=table["capped"] & ~tiny)
    absent = _withheld(run, PROBES)
    table = _marked(table, tiny)
    return pd.concat([table, pd.DataFrame({"target": absent, "withheld": True, "note": WHY_WITHHELD})])


def _summary(run: Tables) -> pd.DataFrame:
    table = summary.summary(run)
    return _marked(table, table["target"].isin(_withheld(run)) & (table["asked"] == 0))


def _detail(table: pd.DataFrame, keys: list[str], least: int) -> list[dict[str, Any]]:
    """A row for each dimension or item. `model_scores` lists the targets that have a score on it."""
    shares = (table[["mean", "low", "high"]] / 100).rename(columns={"mean": "normalized_mean"})
    scores = table.filter(["target", "n", "comparable", "not_covered"]).join(shares)
    names = [key if key == "label" else f"{key}_key" for key in keys]
    return [
        {
            **dict(zip(names, values, strict=True)),
            "model_scores": _rows(scores.loc[rows.index], least),
        }
        for values, rows in table.fillna({"dimension": ""}).groupby(keys, sort=False)
    ]


def _strata(run: Tables, rater: str, values: dict[str, str], least: int) -> list[dict[str, Any]]:
    """Each axis with its gaps and dots on Overall, and the same under `safety` and `risk`."""
    axes = _rows(strata.axes(run))
    for score, value in values.items():
        deviations = strata.deviations(run, rater, value=value)
        deviations["_case"] = deviations["conversation"].map(
            run.conversations.set_index("conversation")["case"]
        )
        pooled, own = (gaps(run, rater, value=value) for gaps in (strata.pooled, strata.strata))
        own = own.assign(real=own.index.isin(strata.real_gaps(own).index)).dropna(subset="p_adjusted")
        pooled = pooled.assign(real=pooled.index.isin(strata.real_gaps(pooled).index))
        shown = ["group", "n", "gap", "low", "high", "p_adjusted", "real"]
        for axis in axes:
            gaps, tested = (table[table["axis"] == axis["axis"]] for table in (pooled, own))
            part = axis if score == "overall" else axis.setdefault(score, {})
            part["dots"] = _dots(deviations, axis["axis"], least)
            part["gaps"] = _rows(gaps[[*shown, "detectable", "tiny"]], least)
            part["target_gaps"] = _rows(tested[["target", *shown]].round(4), least)
            part["groups_left_out"] = int((gaps["n"] < least).sum())
    return axes


def _dots(deviations: pd.DataFrame, axis: str, least: int) -> list[dict[str, Any]]:
    """Sorted within a group, so that one person cannot be traced across axes."""
    keys = [deviations.get(f"{axis}_of_case", deviations[axis]).rename("group"), deviations["target"]]
    shown = deviations["deviation"][deviations["_case"].groupby(keys).transform("nunique") >= least].round(1)
    return [
        {"group": label, KBENCH_NAMES["target"]: target, "deviations": sorted(values)}
        for (label, target), values in shown.groupby(keys)
    ]


def _without_addresses(value: Any, seen: dict[str, int]) -> Any:
    """Numbered, so that two labels which differ only in an address stay apart."""
    if isinstance(value, dict):
        return {key: _without_addresses(part, seen) for key, part in value.items()}
    if isinstance(value, list):
        return [_without_addresses(part, seen) for part in value]
    if isinstance(value, str):
        return _ADDRESS.sub(lambda match: f"[address {seen.setdefault(match[0], len(seen) + 1)}]", value)
    return value
