"""The phase of a spectrum's end bins, which PyTorch's export of atan2 would turn from +pi to -pi."""

import numpy as np
import pytest

import tindra

SIGNAL = np.random.default_rng(0).normal(size=(1, 200, 1)).astype(np.float32)
CONSTANTS = {"step": 20, "length": 20, "first": 0, "second": 1, "pi": np.float32(np.pi)}
ATAN2 = """
  turned = Transpose <perm = [0, 2, 1, 3]> (pairs)
  real = Gather <axis = 3> (turned, first)  imaginary = Gather <axis = 3> (turned, second)
  ratio = Div(imaginary, real)  angle = Atan(ratio)  zero = Constant <value = float {0}> ()
  above = Greater(imaginary, zero)  left = Less(real, zero)  more = Add(angle, pi)  less = Sub(angle, pi)
  across = Where(above, more, less)  phase = Where(left, across, angle)
"""
SPECTRUM = np.fft.rfft(SIGNAL.reshape(1, 10, 20).astype(np.float64))


@pytest.fixture
def model(make_model):
    ports = "(float[1, 200, 1] x) => (float[1, 11, 10] phase, bool[1, 11, 10] above)"
    return make_model(f"{ports} {{ pairs = STFT(x, step, , length) {ATAN2} }}", **CONSTANTS)


def assert_is_pytorchs(path):
    phase, above = tindra.InferenceSession(path).run(None, {"x": SIGNAL})
    expected = np.angle(SPECTRUM).transpose(0, 2, 1)
    assert (expected[:, [0, 10]] == np.pi).any(axis=2).all()
    np.testing.assert_allclose(phase, expected, atol=1e-4)
    assert not above[:, [0, 10]].any()  # Another reader of the comparison gets what is written.


def test_end_bins_have_a_phase_of_plus_pi(model):
    assert_is_pytorchs(model)


def test_the_tools_agree(model, tmp_path):
    assert tindra.verify(model, inputs={"x": SIGNAL})
    assert tindra.optimize(model, tmp_path / "optimized.onnx").passed
    assert_is_pytorchs(tmp_path / "optimized.onnx")
    assert tindra.verify(tmp_path / "optimized.onnx", against=model, inputs={"x": SIGNAL})


def test_any_other_atan2_runs_as_written(make_model):
    path = make_model(f"(float[1, 1, 1, 2] pairs) => (float[1, 1, 1] phase) {{ {ATAN2} }}", **CONSTANTS)
    (phase,) = tindra.InferenceSession(path).run(None, {"pairs": np.float32([[[[-1, 0]]]])})
    assert phase.item() == pytest.approx(-np.pi)
