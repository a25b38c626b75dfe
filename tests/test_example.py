"""The built-in example against the ratings that it ships."""

import kbench
from kbench.judge.recorded import replay
from kbench.judge.sample import draw_samples
from kbench.store import Store
from kbench.study import load_study


def test_the_shipped_ratings_are_of_the_examples_own_conversations(tmp_path):
    """When this fails, a chatbot, the patient or the rubric has changed. data/example/study.toml says what to do."""
    study = load_study()
    screen, second = study.judges
    assert (screen.model, second.label) == ("screen", "Claude (model-labelled)")
    run = kbench.run(study, tmp_path, until="simulate")  # judging it all would take a minute
    with Store(tmp_path) as store:
        drawn = draw_samples(store, study.judges, run.case_objects.get)[second.label]
    talks = run.conversations[run.conversations["conversation"].isin(drawn)].groupby("target")["conversation"]
    found = replay(second.ratings, {target: list(map(run.sheet, names)) for target, names in talks})
    assert len(found) == second.sample_size * len(study.targets)
    assert all(rating.answer for ratings in found.values() for rating in ratings)
