"""Sentences about a run's judges."""

from kbench.analysis.frame import frame
from kbench.analysis.judging import not_covered
from kbench.files.documents import counted
from kbench.judge.masking import family
from kbench.prose.words import listed
from kbench.rubric.rating import PEOPLE
from kbench.rubric.scoring import FULL_COVERAGE
from kbench.tables import Tables


def rater_name(run: Tables, rater: str | None = None) -> str:
    """A rater's label, or for the consensus whose it is."""
    label = run.pick_rater(rater)
    if (members := run.members(label)) == [label]:
        return label
    return f"the consensus of {counted(len(members), PEOPLE[run.kind_of(label)].removesuffix('s'))}"


def rater_in_full(run: Tables, rater: str | None = None) -> str:
    """`rater_name`, and the models behind it where the label does not name them."""
    label = run.pick_rater(rater)
    models = run.raters.set_index("rater")["model"].dropna()
    if seated := [models[name] for name in _seats(run, label) if name in models]:
        return f"{label} (a panel of {listed(seated, most=len(seated))})"
    if run.kind_of(label) == "embedded":
        return f"{label} (kbench's built-in sentence classifier)"
    return (
        f"{label} (the model {models[label]})"
        if models.get(label, label) != label
        else rater_name(run, label)
    )


def _seats(run: Tables, panel: str) -> list[str]:
    named = run.raters.reindex(columns=["rater", "members"]).set_index("rater")["members"].dropna()
    return [*named.get(panel, ()), *run.raters.loc[run.raters["panel"] == panel, "rater"]]


def coverage_note(run: Tables, rater: str | None = None) -> str:
    """A sentence or two on how much of the study's rubric the rater covers."""
    rater = run.pick_rater(rater)
    scores = frame(run, rater).dropna(subset="coverage")
    if scores.empty:
        return f"{rater} has rated no conversation on the study's rubric."
    shares = not_covered(run, rater)["share"]
    never, total = int((shares == 1).sum()), sum(item.scored for item in run.rubric.items)
    note = f"{rater} covers {scores['coverage'].mean():.0%} of the rubric's weight."
    if len(shares):
        note += (
            f" Of {total} scored items, counting each risk's apart, {never} are never covered, "
            f"and {len(shares) - never} only in some conversations."
        )
    if partial := int((scores["coverage"].round(9) < FULL_COVERAGE).sum()):
        note += f" Its scores are partial for {partial:,} of {len(scores):,} conversations."
    return note


def family_warnings(run: Tables) -> list[str]:
    """A sentence for each judge that rates its own model or model family, as far as names tell."""
    warnings = []
    for judge in run.raters[run.raters["kind"] == "model"].to_dict("records"):
        own = _kin(judge["model"])
        related = [
            target["target"]
            for target in run.targets.to_dict("records")
            if any(
                own == _kin(target[key]) for key in ("model", "base_model") if isinstance(target[key], str)
            )
        ]
        if related:
            seat = f" (on the panel {judge['panel']})" if isinstance(judge["panel"], str) else ""
            warnings.append(
                f"Warning: the judge {judge['rater']}{seat} rates its own model family: {listed(related)}. "
                "Models tend to favour their own, so check these scores with a judge from another family."
            )
    return warnings


def _kin(model: str) -> str:
    """A known family, or else the first word of the model's name, with its maker if it names one."""
    *route, name = model.casefold().split("/")
    stem = name.replace("_", "-").replace(":", "-").split("-")[0].rstrip("0123456789.")
    return family(model) or (f"{route[-1]}/{stem}" if route else name)
