"""ONNX's own conformance suite, through tindra.backend. Every case is right, or refused as onnx_refused.txt says."""

import fnmatch
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import tindra
import tindra.backend
from tindra.errors import UnsupportedError

FEWEST_CASES = {"node": 1765, "pytorch-converted": 82, "pytorch-operator": 35, "simple": 23}
FEWEST_RIGHT_NODE_CASES = 1737

# Their expected values come from numpy's generator, so only types and shapes can be compared.
RANDOM_CASES = {
    *(f"test_bernoulli{variant}{form}" for variant in ("", "_double", "_seed") for form in ("", "_expanded")),
    *(f"test_training_dropout{variant}" for variant in ("", "_default", "_default_mask", "_mask")),
}

# These expect the rounding noise of a float32 transform, 1.9e-7, where the exact result is 0.
NOISY_CASES = {"test_dft_inverse": 1e-6, "test_dft_inverse_opset19": 1e-6}

# ONNX's reference puts the last corner at a size that is a fraction. These get onnxruntime's and PyTorch's answer.
OVERRULED_CASES = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Where the cases are generated on import, some overflow on purpose.
    CASES = {kind: load_model_tests(kind=kind) for kind in FEWEST_CASES}

REFUSED = dict(
    line.split()[:2]
    for line in Path(__file__).with_name("onnx_refused.txt").read_text().splitlines()
    if not line.startswith("#")
)


def refused_operator(case):
    if "_expanded" in case.name:
        return None
    return next((operator for pattern, operator in REFUSED.items() if fnmatch.fnmatchcase(case.name, pattern)), None)


def read_value(path, port):
    if port.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if port.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def load_case(case):
    """The model, and its pairs of inputs and expected outputs."""
    model, data_sets = load_as_published(case)
    if case.name not in OVERRULED_CASES:
        return model, data_sets
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    names = [port.name for port in model.graph.input]
    return model, [(inputs, peer.run(None, dict(zip(names, inputs, strict=True)))) for inputs, _ in data_sets]


def load_as_published(case):
    if case.model_dir is None:

        def plain(values):
            return [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]

        return case.model, [(plain(inputs), plain(outputs)) for inputs, outputs in case.data_sets]

    def read_all(folder, kind, ports):
        count = len(list(folder.glob(f"{kind}_*.pb")))
        return [read_value(folder / f"{kind}_{i}.pb", ports[i]) for i in range(count)]

    model = onnx.load(Path(case.model_dir) / "model.onnx")
    return model, [
        (read_all(folder, "input", model.graph.input), read_all(folder, "output", model.graph.output))
        for folder in sorted(Path(case.model_dir).glob("test_data_set_*"))
    ]


def assert_matches(actual, expected, case):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list | tuple)
        for item, expected_item in zip(actual, expected, strict=True):
            assert_matches(item, expected_item, case)
    else:
        assert_same_tensor(actual, np.asarray(expected), case)


def assert_same_tensor(actual, expected, case):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if case.name in RANDOM_CASES:
        return
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = 2**-6 if expected.dtype.name == "bfloat16" else case.rtol  # As in ONNX's own runner.
    atol = NOISY_CASES.get(case.name, case.atol)
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=atol)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("case", [case for cases in CASES.values() for case in cases], ids=lambda case: case.name)
def test_case(case, backend):
    model, data_sets = load_case(case)
    options = tindra.SessionOptions(backend=backend)
    if operator := refused_operator(case):
        with pytest.raises(UnsupportedError, match=operator):
            tindra.backend.run_model(model, data_sets[0][0], options=options)
        pytest.xfail(f"{operator} is refused")
    prepared = tindra.backend.prepare(model, options=options)
    assert data_sets
    for inputs, expected in data_sets:
        assert_matches(prepared.run(inputs), expected, case)


def test_no_case_changes_when_its_first_axis_is_sliced():
    """Every operator with every attribute is a trial of the proof that samples are independent."""
    sliced = 0
    for case in CASES["node"] + CASES["pytorch-converted"]:
        if refused_operator(case):
            continue
        model, data_sets = load_case(case)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            prepared = tindra.backend.prepare(model, options=tindra.SessionOptions(max_batch=1))
        if not any("maximum batch has no effect" in str(warning.message) for warning in caught):
            sliced += 1
            assert_matches(prepared.run(data_sets[0][0]), data_sets[0][1], case)
    assert 300 < sliced < 1000


@pytest.mark.parametrize("kind", FEWEST_CASES)
def test_the_suite_is_whole(kind):
    assert len(CASES[kind]) >= FEWEST_CASES[kind]


def test_enough_node_cases_must_be_right():
    compared = [
        case for case in CASES["node"] if not refused_operator(case) and case.name not in RANDOM_CASES | OVERRULED_CASES
    ]
    assert len(compared) >= FEWEST_RIGHT_NODE_CASES


@pytest.mark.parametrize("name", sorted(OVERRULED_CASES))
def test_an_overruled_case_says_otherwise_and_is_in_the_manual(name):
    (case,) = (case for case in CASES["node"] if case.name == name)
    with pytest.raises(AssertionError):
        assert_matches(load_case(case)[1][0][1], load_as_published(case)[1][0][1], case)
    assert name in (Path(__file__).parents[2] / "docs" / "operators.md").read_text()


def test_every_refusal_names_a_case():
    names = [case.name for cases in CASES.values() for case in cases]
    assert [pattern for pattern in REFUSED if not fnmatch.filter(names, pattern)] == []
