"""Every case of every workload gives its expected output."""

import pytest

import tindra
from catalog import NAMES, TOLERANCE, read_tensors, relative_error


@pytest.mark.parametrize("name", NAMES)
def test_workload_matches_its_expected_outputs(workload, name):
    folder = workload(name)
    session = tindra.InferenceSession(folder / "model.onnx")
    cases = sorted(folder.glob("test_data_set_*"))
    assert cases, f"{folder} has no test data"
    # The first case runs again at the end, on a plan and an arena that other shapes have used since.
    for case in [*cases, cases[0]]:
        expected = read_tensors(case, "output")
        outputs = session.run(list(expected), read_tensors(case, "input"))
        for got, (output, wanted) in zip(outputs, expected.items(), strict=True):
            assert got.dtype == wanted.dtype
            assert relative_error(got, wanted) <= TOLERANCE, f"{case.name}, {output}"
