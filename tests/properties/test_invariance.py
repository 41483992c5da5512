"""An answer depends on the study, and not on how it is written down or where it is kept.

Set GEVGLM_SEEDS to a range, such as 100:200, to try other studies.
"""

import copy
import io
import os
from dataclasses import replace
from functools import cache

import pytest

import gevglm
import scenarios
from questions import OF_COEFFICIENTS, OF_ROWS, OF_THE_MODEL, QUESTIONS, answers, differences
from scenarios import Study

SEEDS = range(*map(int, os.environ.get("GEVGLM_SEEDS", "0:8").split(":")))
pytestmark = [
    pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning"),
    pytest.mark.parametrize("seed", SEEDS),
]


@cache
def original(seed):
    study = Study.of(seed)
    return study, answers(study.fit(), study)


def check(found, expected, study, tolerance=None):
    # The search for the shape, and the ends of its interval, stop at about 1e-4.
    tolerance = tolerance or (1e-5 if study.options["link"] else 2e-3)
    wrong = differences(found, expected, tolerance)
    if wrong:
        pytest.fail(f"{len(wrong)} differ with {study.options}\n" + "\n".join(wrong), False)


@pytest.mark.parametrize(
    ("rewritten", "questions"),
    [
        (scenarios.shuffled, OF_THE_MODEL | OF_COEFFICIENTS | OF_ROWS),
        (scenarios.in_other_units, QUESTIONS),
        (scenarios.with_other_levels, OF_THE_MODEL | OF_ROWS),
        (scenarios.with_other_columns, QUESTIONS),
        (scenarios.in_other_types, QUESTIONS),
    ],
    ids=["order", "units", "levels", "columns", "types"],
)
def test_the_same_study_written_differently(seed, rewritten, questions):
    study, expected = original(seed)
    if rewritten is scenarios.in_other_units and "ridge" in study.fitting:
        return
    other = rewritten(study)
    check(answers(other.fit(), other, questions), expected, study)


def test_rows_stored_as_weights_or_counts(seed):
    study, questions = Study.of(seed), OF_THE_MODEL | OF_COEFFICIENTS
    del questions["deviance"]  # it is measured from a probability for each stored row
    if study.options["covariance"] == "hac-panel":
        return  # a series has one row for each time
    ways = scenarios.stored_in_four_ways(study)
    repeated = ways.pop("repeated")
    if study.options["weights"] == "var_weights":
        ways = {"frequencies": ways["frequencies"]}  # on counts, they would be further trials
    expected, wrong = answers(repeated.fit(), repeated, questions), {}
    for name, other in ways.items():
        found = answers(other.fit(), other, questions)
        wrong |= {f"{name}: {key}": value for key, value in found.items()}
        expected |= {f"{name}: {key}": expected[key] for key in found}
    check(wrong, expected, study)


def reopened(thing, **keywords):
    file = io.BytesIO()
    thing.save(file, **keywords)
    return gevglm.load(io.BytesIO(file.getvalue()))


def test_saved_and_copied(seed):
    study, expected = original(seed)
    results = study.fit()
    for keep in (reopened, [copy.deepcopy, copy.copy][seed % 3 == 0]):
        check(answers(keep(results), replace(study, kept=keep)), expected, study, 1e-9)
    slim = reopened(results, remove_data=True)
    found = answers(
        slim, study, {k: v for k, v in QUESTIONS.items() if k not in ("compare", "select")}
    )
    kept = {k: v for k, v in found.items() if "needs the rows" not in str(v)}
    assert {"summary", "predict", "get_prediction", "diagnose", "conf_int profile"} <= set(kept)
    check(kept, expected, study, 1e-9)
    assert str(slim.summary()) == str(results.summary())
