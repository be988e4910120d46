"""ONNX's own conformance suite, with every node that the back end claims left on the device."""

import importlib.util
from pathlib import Path

import pytest

import tindra
import tindra.backend

spec = importlib.util.spec_from_file_location("onnx_nodes", Path(__file__).parents[1] / "python" / "test_onnx_nodes.py")
suite = importlib.util.module_from_spec(spec)
spec.loader.exec_module(suite)

FEWEST_ON_DEVICE = {"node": 300, "pytorch-converted": 70, "pytorch-operator": 20}


@pytest.mark.parametrize("kind", FEWEST_ON_DEVICE)
def test_cases(gpu, kind):
    options = tindra.SessionOptions(disabled_rules=["give-back-islands"])
    on_device, failures = 0, {}
    for case in suite.CASES[kind]:
        # The expanded ones repeat the same few operators, and each case takes a compilation.
        if suite.refused_operator(case) or "_expanded" in case.name:
            continue
        model, data_sets = suite.load_case(case)
        before = gpu.count("cuMemcpyAsync")
        try:
            prepared = tindra.backend.prepare(model, "CUDA:0", options=options)
            for inputs, expected in data_sets:
                suite.assert_matches(prepared.run(inputs), expected, case)
        except (AssertionError, tindra.Error) as failure:
            failures[case.name] = " ".join(str(failure).split())[:300]
        on_device += gpu.count("cuMemcpyAsync") != before
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())
    assert on_device >= FEWEST_ON_DEVICE[kind]
