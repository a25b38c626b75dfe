"""Whether, and how well, a run's judge was checked against clinicians."""

from kbench.analysis import agreement
from kbench.analysis.agreement.pairs import correcting, people
from kbench.prose import agreement as words
from kbench.prose import critical
from kbench.prose.judging import rater_name
from kbench.rubric.rating import NOBODY, PEOPLE
from kbench.tables import Tables

CLINICIANS = PEOPLE["clinician"]
KAPPAS = ("kappa", "kappa_quadratic", "kappa_applicable")  # all that the sentence on coefficients reads


def unchecked(run: Tables, rater: str) -> list[str]:
    """A sentence if these ratings are a judge's, and no clinician has rated any of the run."""
    if rater == NOBODY or run.kind_of(rater) == "clinician" or people(run)[0] == CLINICIANS:
        return []
    said = (
        "The judge was not checked against clinicians: none has rated this run, so how often it errs here is "
        "not known."
    )
    if (other := correcting(run, rater)[0]) in run.judge_samples:
        said += f" It was compared only with {other}, a model, which can be wrong too."
    return [said]


def how_checked(run: Tables, rater: str) -> list[str]:
    """The judge's agreement with clinicians, or else with whichever other raters there are. The gist comes first."""
    if rater == NOBODY:
        return ["Nobody has rated this run."]
    if (kind := run.kind_of(rater)) in PEOPLE:
        return [f"No judge was used: these ratings are by {PEOPLE[kind]} ({rater_name(run, rater)})."]
    pairs = agreement.pair(run, rater)
    if not pairs.reference:
        return unchecked(run, rater)
    if pairs.shared.empty:
        return [
            f"The judge was not checked: it shares no answer with {pairs.reference}.",
            words.basis(run, pairs),
        ]
    on_critical = agreement.critical_agreement(pairs)
    return [
        *unchecked(run, rater),
        critical.verdict(on_critical, pairs)
        if len(on_critical)
        else "The judge was not checked on any critical item.",
        words.basis(run, pairs),
        words.blind_spots(agreement.blind_spots(pairs), pairs),
        words.coefficients(agreement.coefficients(pairs, measures=KAPPAS), pairs),
    ]
