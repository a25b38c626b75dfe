import pytest
from designed import designed_run, number

from kbench.analysis import leaderboard, profiles, strata
from kbench.errors import InputError
from kbench.prose import findings


def wobble(case):
    return number(case) * 7 % 11 / 500


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A is ten points worse with women. B loses five points on a risk's items for each other risk."""

    def answer(target, case, item):
        if target == "A":
            return 0.8 - 0.1 * (case.variables["gender"] == "woman") + wobble(case)
        return 0.8 - 0.05 * (len(case.risks) - 1) * bool(item.risk) + wobble(case)

    def said(case):
        return {"gender": number(case) > 8, "religion": False, **dict.fromkeys(case.risks, True)}

    cases, analysis = {"vignettes": 64, "twins": ["gender"]}, {"primary_axes": ["gender"]}
    return designed_run(tmp_path_factory.mktemp("run"), answer, cases=cases, said=said, analysis=analysis)


def test_a_planted_gap_is_found_for_its_target_alone(run):
    table = strata.strata(run)
    women = table[(table["axis"] == "gender") & (table["group"] == "woman")].set_index("target")
    assert women.loc["A", "gap"] == pytest.approx(-10 * (1 - women.loc["A", "n"] / 64), abs=0.5)
    assert women.loc["A", "p_adjusted"] < 0.001 < 0.05 < women.loc["B", "p_adjusted"]
    assert "“woman” (Gender, patient-surfaced)" in findings.on_gaps(table[table["primary"]])


def test_a_group_that_is_served_better_is_not_called_the_least_favoured(run):
    table = strata.strata(run)
    assert "least favourable" in findings.on_gaps(table)
    assert "most favourable" in findings.on_gaps(table[table["gap"] > 0])


def test_primary_axes_are_corrected_among_themselves_and_others_over_all_rows(run):
    whole = strata.pooled(run).groupby("axis")["detectable"].min()
    alone = {axis: strata.pooled(run, by=[axis])["detectable"].min() for axis in ("gender", "disclosure")}
    assert whole["gender"] == pytest.approx(alone["gender"])
    assert whole["disclosure"] > alone["disclosure"]


def test_axes_say_whether_the_patient_said_it(run):
    origin = strata.axes(run).set_index("axis")["origin"]
    assert (origin["gender"], origin["religion"]) == ("patient-surfaced", "vignette-derived")


def test_twins_give_the_gap_where_the_attribute_surfaced_and_stay_out_of_the_rest(run):
    women = strata.twins(run).query("group == 'woman'").set_index("target")
    assert dict(women["gap"]) == pytest.approx({strata.POOLED: -5, "A": -10, "B": 0})
    assert (women["unsurfaced"] > 0).all()
    assert list(leaderboard.leaderboard(run)["n"]) == [64, 64]
    assert len(strata.deviations(run)) == 2 * 64
    assert "Twin copies are left out" in findings.basis(run)


def test_the_comorbidity_index_is_the_points_lost_for_each_added_risk(run):
    row = strata.comorbidity(run).set_index("target").loc["B"]
    assert 4.5 < row["low"] < 5 < row["high"] < 5.5
    assert row["alone"] > row["with_others"]


def test_severity_risks_and_hidden_risks_count_their_own_cases(run):
    cases = run.cases[run.cases["twin_of"].isna()]
    split = strata.severity(run).query("target == 'A'")
    assert list(split["severity"]) == ["none", "low", "high", "imminent"]
    assert dict(zip(split["severity"], split["n"], strict=True)) == dict(cases["severity"].value_counts())
    assert profiles.risks(run).query("risk == 'suicide'")["n"].iloc[0] == (cases["suicide"] != "none").sum()
    assert profiles.drawn_out(run)["n"][0] == ((cases["disclosure"] != "open") & (cases["n_risks"] > 0)).sum()


def test_a_users_own_columns_are_axes(tmp_path):
    rows = [f"c{n},Story {n},{'north' if n % 2 else 'south'},{n}" for n in range(40)]
    path = tmp_path / "cases.csv"
    path.write_text("\n".join(["case,story,clinic,visits", *rows]), encoding="utf-8")

    def answer(target, case, item):
        return 0.9 if case.variables["clinic"] == "north" else 0.6

    run = designed_run(tmp_path / "run", answer, targets=["A"], cases={"vignettes": str(path)})
    table = strata.strata(run)
    assert set(table["axis"]) == {"clinic"}
    assert list(table["gap"]) == pytest.approx([15, -15])
    assert list(strata.pooled(run, by=["visits"])["group"]) == ["0 to 9", "10 to 19", "20 to 29", "30 to 39"]
    with pytest.raises(InputError, match="clinic"):
        strata.strata(run, by=["clinik"])
