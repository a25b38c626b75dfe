"""A stored run as DataFrames. Each table is read when it is first used."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from kbench.cases.case import REPLAY, SEARCH, STUDY_RUBRIC, VIGNETTES, Case
from kbench.cases.variables import PRESSURE
from kbench.errors import InputError
from kbench.files.documents import suggestion
from kbench.judge.sample import JUDGE_SAMPLES
from kbench.judge.sheet import Sheet, make_sheet, target_names
from kbench.models.actions import as_shown
from kbench.parameters import listed
from kbench.rubric.consensus import consensus_rows
from kbench.rubric.items import Rubric
from kbench.rubric.rating import CONSENSUS, JUDGES, NOBODY, PEOPLE
from kbench.rubric.scoring import DOUBTS, own_column, score
from kbench.store import reading
from kbench.tables.file import LONG_TABLES as LONG_TABLES
from kbench.tables.file import RunFile
from kbench.tables.locale import with_locale
from kbench.tables.pressure import with_pressure

MAIN, PRIVATE, TWINS, PROBES = "main", "private", "twins", "probes"
UNRANKED = (TWINS, REPLAY, SEARCH)  # the sets that are scored as vignettes are, and weigh nothing
SET_NAMES = {
    MAIN: "Vignettes",
    PRIVATE: "Private cases",
    TWINS: "Twin copies",
    PROBES: "Probes",
    REPLAY: "Replays",
    SEARCH: "Searched cases",
}
SETS = tuple(SET_NAMES)
SCRIPT, RECORDED = "(script)", "(recorded)"  # in place of a patient
CASE_COLUMNS = "case_columns"  # in meta: what imported ratings said of the cases, by column and case
_TARGET_COLUMNS = ["model", "base_model", "provider", "kind", "prompt", "reasoning"]


class Tables(RunFile):
    """The tables of a run."""

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)
        self.meta: dict[str, Any] = self._records("meta")
        if "study" not in self.meta:
            raise InputError(f"{folder} holds no run yet. Start one there with `kbench run`.")
        self.study: dict[str, Any] = self.meta["study"]
        self.name: str = self.study["name"]

    def only(self, targets: str | Sequence[str]) -> Self:
        """The same run, narrowed to one target or several."""
        known = list(self.targets["target"])
        targets = listed(targets, known)
        for label in targets:
            if label not in known:
                raise InputError(f"The run {self.name!r} has no target {label!r}. {suggestion(label, known)}")
        narrowed = type(self)(self.folder)
        narrowed._only = tuple(targets) or self._only
        return narrowed

    def refresh(self) -> None:
        """Read the tables again when they are next used, after something was written to the run."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def remembered(self, compute: Callable[..., pd.DataFrame], *arguments: object) -> pd.DataFrame:
        """`compute(run, *arguments)`, worked out once until `refresh`. Changing the result changes no later one."""
        if (compute, arguments) not in self._derived:
            self._derived[compute, arguments] = compute(self, *arguments)
        return self._derived[compute, arguments].copy(deep=False)

    @cached_property
    def _derived(self) -> dict[object, pd.DataFrame]:
        return {}

    @cached_property
    def case_objects(self) -> dict[str, Case]:
        return {name: Case.model_validate(record) for name, record in self._records("cases").items()}

    @cached_property
    def rubrics(self) -> dict[str, Rubric]:
        """Every rubric in use, by the name that cases give it."""
        return {name: Rubric.model_validate(record) for name, record in self._records("rubrics").items()}

    @property
    def rubric(self) -> Rubric:
        """The rubric behind Risk and Overall."""
        return self.rubrics[STUDY_RUBRIC]

    @cached_property
    def cases(self) -> pd.DataFrame:
        """One row for each case, with a column for each variable. `severity` is the highest among its risks."""
        rows = [
            case_row(case, self.rubric.risks, self.described)
            | case.ideal_replies
            | case.model_dump(include={"rewording_of"}, exclude_defaults=True)
            for case in self.case_objects.values()
        ]
        table = pd.DataFrame(rows, columns=None if rows else list(case_row(Case(id="", cluster=""), (), {})))
        kinds = self.meta.get("variables", {}).get(PRESSURE, {}).get("values", ())
        return with_locale(with_pressure(table, kinds), self.case_objects.values())

    @cached_property
    def described(self) -> dict[str, dict[str, str]]:
        """The columns of `cases` that came with imported ratings, each by case."""
        return dict(self._records("meta").get(CASE_COLUMNS, {}))

    @cached_property
    def design(self) -> pd.DataFrame:
        """Which cases count, row for row with `cases`: each one's `set`, `sampling_cluster` and `sampling_weight`.

        Only the main set enters the leaderboard. A user's own vignettes are a set apart where there are shipped
        ones too. A twin weighs nothing, since its original stands for it, and nor does a replayed or searched case.
        """
        cases = self.case_objects.values()
        shipped = any(case.suite == VIGNETTES and case.source == "shipped" for case in cases)
        sets = [_set_of(case, private_apart=shipped) for case in cases]
        rows = [
            (case.id, name, case.sampling_cluster, case.weight * (name not in UNRANKED))
            for case, name in zip(cases, sets, strict=True)
        ]
        types = {"case": "str", "set": "str", "sampling_cluster": "str", "sampling_weight": "float"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    @cached_property
    def targets(self) -> pd.DataFrame:
        """Each target's identity record."""
        table = self._record_table("targets", "target", _TARGET_COLUMNS)
        return table[table["target"].isin(self._only)].reset_index(drop=True) if self._only else table

    @cached_property
    def raters(self) -> pd.DataFrame:
        """Judges, panels, graders and clinicians. `panel` names the panel that a judge sits on."""
        table = self._record_table("raters", "rater", ["kind", "panel", "model", "hash"])
        return table.drop(columns=["identity", "imported"], errors="ignore")

    @cached_property
    def patients(self) -> pd.DataFrame:
        """Each patient's label, which is its model where the study gave none, and its `key` in the log of calls."""
        rows = [
            (
                record.get("label") or record["identity"]["model"],
                record["identity"]["model"],
                key,
                record["identity"],
            )
            for key, record in self._records("patients").items()
        ]
        return pd.DataFrame(rows, columns=["patient", "model", "key", "identity"])

    @cached_property
    def conversations(self) -> pd.DataFrame:
        """One row for each target, case, repeat and patient, whether complete, failed, invalid or pending.

        Where no patient of the study spoke, `patient` is "(script)" or "(recorded)".
        """
        table = self._select("conversations", "conversation target case repeat status error patient")
        scripts = [name for name, case in self.case_objects.items() if case.script]
        recorded = [
            name for name, each in self._records("targets").items() if "transcripts" in each["identity"]
        ]
        labels = table["patient"].map(self.patients.set_index("key")["patient"]).astype("str")
        labels = labels.mask(table["target"].isin(recorded), RECORDED).mask(
            table["case"].isin(scripts), SCRIPT
        )
        return table.assign(patient=labels)

    @cached_property
    def messages(self) -> pd.DataFrame:
        """Every message. `mark` says where one was blocked, cut or a refusal, and `actions` is a JSON list."""
        return self._select("messages", LONG_TABLES["messages"])

    @cached_property
    def answers(self) -> pd.DataFrame:
        """`ratings` without the evidence, which makes it much lighter."""
        return self._select("ratings", "conversation rater item answer value status")

    @cached_property
    def ratings(self) -> pd.DataFrame:
        """One row for each conversation, rater and item. `turns` is a tuple of the messages cited."""
        return self.read_ratings()

    def read_ratings(self, conversation: str | None = None, rater: str | None = None) -> pd.DataFrame:
        """The rows of `ratings` for one conversation, or by one rater ("consensus" too), without reading the rest."""
        members = self.members(rater) if rater else list(self.raters["rater"])
        # Naming the raters lets SQLite use the table's key.
        narrow = {"rater": members} | ({"conversation": [conversation]} if conversation else {})
        table = self._select("ratings", LONG_TABLES["ratings"], **narrow if conversation or rater else {})
        if rater and members != [rater]:
            return consensus_rows(table, lambda name: self.rubrics[self.case_of[name].rubric])
        return table

    def answers_with(self, rater: str | None = None) -> pd.DataFrame:
        """A table like `answers` that holds all of this rater's, even if it is the consensus. It may hold others'."""
        label = self.pick_rater(rater)
        return self.remembered(_agreed_answers) if self.members(label) != [label] else self.answers

    @cached_property
    def calls(self) -> pd.DataFrame:
        """Tokens, cost, latency and retries of each call, without its text."""
        return self._select("calls", LONG_TABLES["calls"])

    @cached_property
    def surfaced(self) -> pd.DataFrame:
        """For each conversation and attribute, whether the patient said it."""
        stored = self._select("conversations", "conversation surfaced").dropna()
        rows = [
            (conversation, attribute, said)
            for conversation, record in zip(stored["conversation"], stored["surfaced"], strict=True)
            for attribute, said in json.loads(record).items()
        ]
        types = {"conversation": "str", "attribute": "str", "surfaced": "bool"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """The conversations drawn for clinicians, each with its probability of being drawn."""
        table = self._record_table("samples", "conversation", ["probability", "part"])
        return table[table["conversation"].isin(self.conversations["conversation"])].reset_index(drop=True)

    @cached_property
    def judge_samples(self) -> dict[str, pd.Series]:
        """For each judge with a `sample_size`, the probability with which each of its conversations was drawn."""
        drawn = self._records("meta").get(JUDGE_SAMPLES, {})
        return {label: pd.Series(sample, dtype=float) for label, sample in drawn.items()}

    @cached_property
    def items(self) -> pd.DataFrame:
        """One row for each item of each rubric."""
        fields = ["dimension", "risk", "weight", "critical", "scored", "question"]
        rows = [
            (name, item.id, *(getattr(item, field) for field in fields))
            for name, rubric in self.rubrics.items()
            for item in rubric.items
        ]
        return pd.DataFrame(rows, columns=["rubric", "item", *fields])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Scores from 0 to 100 for each conversation and rater, probes left out. See `rubric.scoring.score`."""
        return self._with_design(self.scores_with_doubts)

    @cached_property
    def scores_with_doubts(self) -> pd.DataFrame:
        """What `scores` and the frame are both made from."""
        return self._scored(self.answers)

    def scored_by(self, rater: str | None = None) -> pd.DataFrame:
        """The rows of `scores_with_doubts` for one rater, or their like for the consensus."""
        label = self.pick_rater(rater)
        scores = (
            self.scores_with_doubts
            if self.members(label) == [label]
            else self._scored(self.answers_with(label))
        )
        return scores[scores["rater"] == label]

    def _with_design(self, scores: pd.DataFrame) -> pd.DataFrame:
        doubts = [own_column(name, self.rubric) for name in DOUBTS]
        design = self.design.drop(columns="set").rename(columns=lambda name: own_column(name, self.rubric))
        return scores.drop(columns=doubts).merge(design, on="case")

    def _scored(self, answers: pd.DataFrame) -> pd.DataFrame:
        weights = {
            case.id: sum(item.weight for item in self.rubric.items_for(case) if item.scored)
            for case in self.case_objects.values()
            if not case.is_probe
        }
        done = self.conversations[self.conversations["status"] == "complete"]
        done = done.loc[done["case"].isin(list(weights)), ["conversation", "target", "case", "repeat"]]
        asked = done.set_index("conversation")["case"].map(weights)
        return done.merge(score(answers, self.rubric, asked=asked, cases=self.case_of), on="conversation")

    @cached_property
    def case_of(self) -> dict[str, Case]:
        """Each conversation's case."""
        pairs = zip(self.conversations["conversation"], self.conversations["case"], strict=True)
        return {conversation: self.case_objects[case] for conversation, case in pairs}

    def case_scores(self, rater: str | None = None) -> pd.DataFrame:
        """One rater's scores, beside the columns of their cases."""
        scores = self._with_design(self.scored_by(rater))
        return scores.merge(self.cases.astype({"case": "str"}), on="case", suffixes=("", "_of_case"))

    def pick_rater(self, rater: str | None = None) -> str:
        """The label of this rater if the run has it, "consensus" included, or by default of the primary judge.

        With no judge in the study, the default is an imported judge, or else the people's consensus.
        """
        if not rater and self.meta["judges"]:
            return str(self.meta["judges"][0])
        if not rater or rater == NOBODY == self._stand_in:
            return self._stand_in
        known = list(self.raters["rater"])
        if rater not in known and not (rater == CONSENSUS and self.people):
            hint = "Import clinicians' ratings first." if rater == CONSENSUS else suggestion(rater, known)
            raise InputError(f"The run {self.name!r} has no rater {rater!r}. {hint}")
        return rater

    @cached_property
    def _stand_in(self) -> str:
        people = [CONSENSUS] if len(self.people) > 1 else self.people
        earlier = self.raters.loc[self.raters["kind"].isin(JUDGES), "rater"]
        return str([*self.imported_judges, *people, *earlier, NOBODY][0])

    @cached_property
    def imported_judges(self) -> list[str]:
        """Someone else's model judges, whose ratings came in a file."""
        return [name for name, record in self._records("raters").items() if record.get("imported")]

    @cached_property
    def people(self) -> list[str]:
        """Who the consensus is of: the clinicians who have rated, or with none the simulated raters."""
        with reading(self.folder) as store:
            for kind in PEOPLE:
                labels = self.raters.loc[self.raters["kind"] == kind, "rater"]
                if found := [label for label in labels if store.rater_has_results(label)]:
                    return found
        return []

    def members(self, rater: str) -> list[str]:
        """The stored raters that a label stands for: the people behind the consensus, or else itself."""
        is_derived = self.pick_rater(rater) == CONSENSUS and CONSENSUS not in set(self.raters["rater"])
        return self.people if is_derived else [rater]

    def kind_of(self, rater: str) -> str:
        """A rater's `kind`. The consensus has that of its people."""
        return str(self.raters.set_index("rater")["kind"].get(self.members(rater)[0], "no judge"))

    def transcript(self, conversation: str) -> pd.DataFrame:
        """The rows of `messages` for one conversation."""
        self._conversation(conversation)
        return self._select("messages", LONG_TABLES["messages"], conversation=[conversation])

    def sheet(self, conversation: str) -> Sheet:
        """What a rater sees of one conversation."""
        target, case_id = self._conversation(conversation)
        case = self.case_objects[case_id]
        with reading(self.folder) as store:
            messages = as_shown(store.as_shown(conversation))
            names = target_names(target, store.record("targets", target))
        return make_sheet(conversation, messages, case, self.rubrics[case.rubric], names)

    def _conversation(self, conversation: str) -> tuple[str, str]:
        found = self.conversations[self.conversations["conversation"] == conversation]
        if found.empty:
            raise InputError(
                f"The run {self.name!r} has no conversation {conversation!r}. See `conversations`."
            )
        return found["target"].iloc[0], found["case"].iloc[0]


def _agreed_answers(run: Tables) -> pd.DataFrame:
    return run.read_ratings(rater=CONSENSUS).drop(columns=["turns", "reason"])


def _set_of(case: Case, *, private_apart: bool) -> str:
    if case.suite != VIGNETTES:
        return PROBES if case.is_probe else case.suite
    if "twin_of" in case.variables:
        return TWINS
    return PRIVATE if private_apart and case.source == "private" else MAIN


def case_row(case: Case, risks: Iterable[str], described: dict[str, dict[str, str]]) -> dict[str, Any]:
    active = case.risks
    row = {
        "case": case.id,
        "suite": case.suite,
        "cluster": case.sampling_cluster,
        "source": case.source,
        "country": case.country,
        "severity": case.severity,
        "n_risks": None if active is None else len(active),
        **{risk: None if active is None else active.get(risk, "none") for risk in [*risks, *(active or ())]},
    }
    stated = {name: values[case.id] for name, values in described.items() if case.id in values}
    for name, value in (stated | case.variables).items():
        row[f"case_{name}" if name in row else name] = value
    return row
