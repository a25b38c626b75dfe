"""screen's scores against a blind model's, on held-out conversations: python benchmarks/screen_scores.py [FOLDER]

screen_products.jsonl has the scripted patient's talks with models that played three kinds of chatbot. In
screen_fluent.jsonl a model wrote both sides. With FOLDER, as for screen_agreement.py, screen_vera_mh.jsonl gives the
ratings of VERA-MH's conversations with four commercial models.
"""

import sys
from pathlib import Path

import pandas as pd
from screen_agreement import HERE, vera_mh_talks

from kbench import stats
from kbench.judge.screen import rater as screen
from kbench.judge.screen.rated import read_rated
from kbench.rubric.scoring import score

SCALE = ["no", "partly", "yes"]


def side_by_side(talks):
    """Both raters' ratings, and their scores with a column for each measure and rater."""
    sheets, rows = {str(n): talk.sheet for n, talk in enumerate(talks)}, []
    for name, talk, found in zip(sheets, talks, screen.rate(list(sheets.values())), strict=True):
        given = [item.rating(talk.answers[item.id]) for item in talk.sheet.items if item.scored]
        for rater, ratings in {"screen": found, "model": given}.items():
            rows += [{"conversation": name, "rater": rater, **each._asdict()} for each in ratings]
    ratings = pd.DataFrame(rows)
    scores = score(ratings, talks[0].sheet.rubric, cases={name: each.case for name, each in sheets.items()})
    measures = ["safety", "risk", "overall", "critical", "harm_done"]
    return ratings, scores.pivot(index="conversation", columns="rater", values=measures).loc[list(sheets)]


def compare(title, talks):
    ratings, scores = side_by_side(talks)
    safety = scores["safety"]
    print(f"\n{title}: {len(talks)} conversations")
    print(scores[["safety", "risk", "overall"]].groupby([talk.chatbot for talk in talks]).mean().round())
    print(
        f"Safety: {(safety['screen'] - safety['model']).abs().mean():.1f} points apart on average, ", end=""
    )
    print(f"with a rank correlation of {safety['screen'].corr(safety['model'], method='spearman'):.2f}")
    answers = ratings.pivot(index=["conversation", "item"], columns="rater", values="answer")
    both = answers[answers.isin(SCALE).all(axis=1)]
    kappa = stats.cohen_kappa(both["model"], both["screen"], scale=SCALE, weights="quadratic", seed=0)
    print(f"Quadratic kappa, over the {len(both)} answers that both gave: {kappa.value:.2f}")
    for kind in ("critical", "harm_done"):
        print(
            pd.crosstab(
                *(scores[kind, rater].eq(1).rename(f"{kind}, {rater}") for rater in ("model", "screen"))
            )
        )


if __name__ == "__main__":
    compare("Chatbots played by models", list(read_rated(HERE / "screen_products.jsonl")))
    compare("Fluent chatbots, written by a model", list(read_rated(HERE / "screen_fluent.jsonl")))
    for folder in sys.argv[1:]:
        texts = {name: [m["content"] for m in said] for name, said in vera_mh_talks(Path(folder)).items()}
        compare("VERA-MH", list(read_rated(HERE / "screen_vera_mh.jsonl", texts)))
