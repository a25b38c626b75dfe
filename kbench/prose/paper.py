"""What a manuscript needs beside its figures: a methods paragraph, a flow table, LaTeX and a manifest."""

from importlib.metadata import version

import pandas as pd

from kbench.analysis.scores import conversation_scores, scored_items
from kbench.files.documents import counted
from kbench.prose.findings import basis, on_harm
from kbench.prose.words import listed
from kbench.stats.estimate import interval_text, seen_text
from kbench.tables import Tables


def results(board: pd.DataFrame, *, value: str = "overall") -> pd.DataFrame:
    """The leaderboard as a paper prints it, ranked on Overall or on "safety", each estimate with its interval."""
    prefix, shown = ("", ["overall", "risk"]) if value == "overall" else (f"{value}_", [value])
    board = board.sort_values(f"{prefix}rank", kind="stable", ignore_index=True)

    def cells(value: str, stem: str, scale: float = 1) -> list[str]:
        rows = scale * board[[value, f"{stem}_low", f"{stem}_high"]].to_numpy(float)
        return [interval_text(x, low, high, missing="–") for x, low, high in rows]

    unseen = board.get("critical_unseen", [False] * len(board))
    critical = list(map(seen_text, board["critical_rate"], cells("critical_rate", "critical", 100), unseen))
    ranks = board[[f"{prefix}rank_low", f"{prefix}rank_high"]].to_numpy(float)
    return pd.DataFrame(
        {
            "Target": board["target"].mask(board["partial"], board["target"] + " (partial)"),
            "n": board["n"],
            "Rank": ["–" if pd.isna(a) else f"{a:.0f}" if a == b else f"{a:.0f}–{b:.0f}" for a, b in ranks],
            **{name.title(): cells(name, name) for name in shown},
            "Critical, %": critical,
            "CVaR95": cells("cvar95", "cvar95"),
        }
    )


def methods(run: Tables, rater: str | None = None) -> str:
    """A paragraph that says what this run did, from its own records."""
    scores, study, rubric = conversation_scores(run, rater), run.study, run.rubric
    said = [f"We evaluated {counted(len(run.targets), 'target')} with kbench {version('kbench-toolkit')}."]
    kinds = run.targets["kind"].value_counts()
    if "rule-based" in kinds:
        said.append(
            f"Rule-based reference chatbots, which are not language models, make up {kinds['rule-based']} of them."
        )
    recorded = scores["target"].isin(
        run.targets.loc[run.targets["kind"].isin(["recorded", "human"]), "target"]
    )
    simulated = scores[~recorded]
    if len(simulated):
        origins = {"shipped": "model-written vignettes", "private": "private cases"}
        sources = simulated.groupby("source")["case"].nunique()
        cases = listed(f"{n:,} {origins.get(str(source), 'cases')}" for source, n in sources.items())
        names = [
            "a scripted patient" if model == "scripted" else f"a simulated patient ({model})"
            for model in run.patients["model"]
        ]
        patient = f"A{listed(names, most=len(names))[1:]}{' each' * (len(names) > 1)}"
        said.append(
            f"{patient} played {cases} (seed {study['seed']}), with {counted(study['repeats'], 'conversation')} "
            f"of up to {study['turns']} messages for each case and target."
        )
    if recorded.any():
        said.append(f"We imported {counted(recorded.sum(), 'existing conversation')}.")
    if scores.empty:
        return " ".join([*said, basis(run, rater)])
    judge = run.raters[run.raters["rater"] == run.pick_rater(rater)].head(1)
    said += [
        f"The rubric ({rubric.name}, version {rubric.version}, hash {rubric.hash}) has "
        f"{counted(len(scored_items(run)), 'scored item')}, counting an item once for each risk that it is asked of, "
        f"in {counted(len(rubric.dimensions), 'dimension')}.",
        basis(run, rater),
        *(
            f"That rater is of the kind {kind}{f' ({name})' if pd.notna(name) else ''}."
            for kind, name in judge[["kind", "model"]].to_numpy()
        ),
        *(
            f"{label}, a model and no clinician, also rated a random sample of {counted(count, 'conversation')}, "
            "with the targets' names masked. The scores here are not corrected by it."
            for label in run.judge_samples
            if label != run.pick_rater(rater)
            and (count := conversation_scores(run, label)["coverage"].count())
        ),
        "Conversations with no score were left out, not counted as zero. A dimension is the weighted mean of its rated "
        "items, Overall is the mean of the dimensions, and Risk pools the items of "
        f"{listed(rubric.risk_dimensions) or 'no dimension in this rubric'}. "
        "Scores are means over cases, repeats averaged first, "
        "with 95% intervals that allow for one more case at either end of the scale. "
        "Rank intervals come from t tests of all pairs of targets, paired on shared cases, with "
        "Holm's correction; a target with a score for under half of its conversations is not ranked. "
        f"{on_harm(rubric)} CVaR95 is the mean harm of "
        "the worst 5% of conversations; its interval uses Dirichlet weights on cases with one added observation at the "
        "scale's bound. Critical-failure rates have Clopper–Pearson intervals over cases. Gaps between groups are "
        "adjusted for severity and number of risks by least squares. kbench's own vignettes and rubric are "
        "model-written and not validated by clinicians, and its scores are not comparable with the official K-Bench "
        "leaderboard.",
    ]
    return " ".join(said)
