"""Each case of bench/operators.py gives onnxruntime's answer."""

import pytest

import operators
from operator_cases import all_cases

CASES = [case for case in all_cases() if case.op in operators.supported_operators()]


def test_every_operator_has_a_case():
    assert operators.operators_without_case(CASES) == []
    assert operators.operators_without_case(case for case in CASES if case.op != "Det") == ["Det"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_answers_agree(case):
    timing = operators.time_case(case, threads=2, rounds=1, seconds=0)
    assert timing.agrees
    assert timing.theirs is not None or case.name in operators.FAILING_IN_ONNXRUNTIME
