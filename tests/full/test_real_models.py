"""The models of bench/real_models.py agree with PyTorch or onnxruntime."""

import pytest
from huggingface_hub import errors

import tindra
from catalog import TOLERANCE
from real import generate, load_case, open_on, worst_error
from real_models import BUILDERS

# Where a value lies near the middle of two steps, the last bit decides its quantised one, and later layers spread that.
# One such step moves minilm_int8 by 9% with AVX-512. Below, `verify` holds each of its steps to the reference.
# The voice's last bits are shifts of a waveform.
LOOSER = {"minilm_int8": 0.15, "resnet50_qdq": 0.05, "resnet50_qlinear": 0.05, "minilm_float16": 2e-3, "piper": 1e-3}


def load(name):
    try:
        return load_case(name)
    except OSError as error:
        if not isinstance(error, errors.LocalEntryNotFoundError) and "couldn't connect" not in str(error):
            raise
        pytest.skip(f"the hub is unreachable and {name} is not cached: {error}")


@pytest.mark.parametrize("name", BUILDERS)
def test_agrees(name):
    model, inputs, expected = load(name)
    outputs = open_on("tindra", model).run(None, inputs)
    assert worst_error(outputs, expected) <= LOOSER.get(name, TOLERANCE)
    if name.startswith("resnet50"):
        assert outputs[0].argmax() == expected[0].argmax()


@pytest.mark.parametrize("name", ["minilm_int8", "minilm_float16", "resnet50_qdq", "detector_torchscript"])
def test_verify_raises_no_alarm(name):
    model, inputs, _ = load(name)
    result = tindra.verify(model, inputs=inputs)
    assert result.passed, result


def test_gpt2_writes_the_same_text_token_by_token():
    model, inputs, _ = load("gpt2")
    tokens = generate(open_on("tindra", model), inputs)
    assert tokens == generate(open_on("onnxruntime", model), inputs) and len(set(tokens)) > 10
