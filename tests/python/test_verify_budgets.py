"""tindra.verify with a budget, its ranking of a quantised model's layers, and the figures that it leaves out."""

import numpy as np
import pytest
from quantizable import encoder, images, network, normal, quantize, tokens

import tindra
from tindra.errors import InvalidArgumentError


def copier(make_model, shape="4, 8", name="y", kind="float"):
    return make_model(f"({kind}[{shape}] x) => ({kind}[{shape}] {name}) {{ {name} = Abs(x) }}")


def test_each_limit_passes_and_fails_at_its_figure(make_model):
    model, x = copier(make_model), np.abs(normal(0, 4, 8))
    expected = x.copy()
    expected[0, x[0].argmin()] = x[0].max() + 0.1
    error = np.linalg.norm(x - expected) / np.linalg.norm(expected)
    cosine = np.vdot(x, expected) / np.linalg.norm(x) / np.linalg.norm(expected)
    for option, met, missed, words in [
        ("min_cosine", cosine - 1e-4, cosine + 1e-4, "a cosine of"),
        ("max_error", error + 1e-4, error - 1e-4, "a relative error of"),
        ("min_top1", 0.75, 0.76, "a top-1 agreement of 75%, below 76%"),
    ]:
        passed = tindra.verify(model, inputs={"x": x}, expect=expected, **{option: met})
        assert passed and "within the budget" in passed.reason
        failed = tindra.verify(model, inputs={"x": x}, expect=expected, **{option: missed})
        assert failed.verdict == "failed" and words in failed.reason
    assert not tindra.verify(model, inputs={"x": x}, expect=expected, min_cosine=0.5, atol=1e-3)
    expected[1, 1] = np.nan
    assert "NaN" in tindra.verify(model, inputs={"x": x}, expect=expected, min_cosine=0).reason


def test_labels_count_as_top1(make_model):
    model, x = copier(make_model, "8", kind="int64"), np.arange(8)
    assert tindra.verify(model, inputs={"x": x}, expect=np.maximum(x, 2), min_top1=0.75)
    assert not tindra.verify(model, inputs={"x": x}, expect=np.maximum(x, 3), min_top1=0.75)
    x = np.arange(100)  # 1 - 0.07 is less than 0.93.
    assert tindra.verify(copier(make_model, "100", kind="int64"), inputs={"x": x}, expect=x.clip(7), min_top1=0.93)


def test_a_budget_that_means_nothing_is_refused(make_model, cli_error):
    with pytest.raises(InvalidArgumentError, match="top-1 agreement means nothing"):
        tindra.verify(copier(make_model, "2, 4, 8", "last_hidden_state"), min_top1=0.9)
    assert "no output holds real numbers" in cli_error("verify", copier(make_model, kind="int64"), "--max-error", 0.1)
    assert "from 0 to 1" in cli_error("verify", copier(make_model), "--min-top1", 99)


@pytest.mark.parametrize(
    ("shape", "name", "has_classes"),
    [("4, 8", "y", True), ("4, 8", "embedding", False), ("2, 4, 8", "logits", True), ("2, 4, 8", "y", False)],
)
def test_only_scores_get_top_classes(make_model, shape, name, has_classes):
    assert (tindra.verify(copier(make_model, shape, name)).outputs[0].top_k is not None) == has_classes


def test_no_relative_error_is_given_beside_zero(make_model):
    x, expected = np.float32([1e-3, 2.02, 4]), np.float32([1e-30, 2, 4])
    (output,) = tindra.verify(copier(make_model, "3"), inputs={"x": x}, expect=expected).outputs
    assert output.max_relative.position == [1] and output.max_relative.error == pytest.approx(0.01, rel=1e-3)


def test_layers_are_ranked_by_their_own_error(make_model, cli):
    """The coarsest step comes last, where the error before it is already large."""
    chain = "{} = QuantizeLinear({}, {}, zero)  {} = DequantizeLinear({}, {}, zero)"
    layers = ["[first] p = MatMul({}, w)  t = Tanh(p)", "[second] q = MatMul({}, w)  u = Tanh(q)"]
    ports, w = "(float[32, 64] x) => (float[32, 64] y)", normal(0, 64, 64, scale=1 / 8)
    plain = make_model(f"{ports} {{ {layers[0].format('x')}  {layers[1].format('t')}  y = MatMul(u, w) }}", w=w)
    body = f"""{chain.format("xq", "x", "fine", "xd", "xq", "fine")}  {layers[0].format("xd")}
        {layers[1].format("t")}  [rough] {chain.format("uq", "u", "coarse", "ud", "uq", "coarse")}  y = MatMul(ud, w)"""
    steps = {"fine": np.float32(0.04), "coarse": np.float32(0.1), "zero": np.uint8(128)}
    rounded = make_model(f"{ports} {{ {body} }}", w=w, **steps)
    result = tindra.verify(rounded, against=plain, max_error=0.01)
    assert result.verdict == "failed" and "rough" in result.layers[0].nodes
    assert [layer.error for layer in result.layers] == sorted((layer.error for layer in result.layers), reverse=True)
    assert ["first" in layer.nodes for layer in result.layers] == [False, True], "exact layers inherit no error"
    printed = cli("verify", rounded, "--against", plain, "--max-error", 0.01)
    assert (
        printed.returncode == 1 and "Layers by the error" in printed.stdout and "First divergence" not in printed.stdout
    )
    assert cli("verify", rounded, "--against", plain, "--max-error", 0.2).returncode == 0
    assert tindra.verify(plain).layers == []


def test_every_layer_of_a_quantised_network_is_ranked(make_model):
    model = network(make_model)
    result = tindra.verify(quantize(model, data=images(0))[0], against=model, inputs=images(2), min_cosine=0.999)
    ranked = {node for layer in result.layers for node in layer.nodes}
    assert result.passed and {"stem", "wide", "depthwise", "left", "right", "last", "classes"} < ranked
    assert result.layers[0].error < 0.05


@pytest.mark.filterwarnings("ignore:there is no data")
@pytest.mark.parametrize("options", [{"data": tokens(0)}, {}, {"to": "int4", "max_error": 0.5}])
def test_every_form_is_known_for_quantised(make_model, options):
    model = encoder(make_model, outlier=30)
    small, report = quantize(model, **options)
    for result in tindra.verify(small, against=model), tindra.verify(model, against=small):
        assert result.verdict != "failed", result
        firsts = [layer.nodes[0].partition("_")[0] for layer in result.layers]
        assert {"embed", "down", "out"} <= set(firsts) and len(firsts) >= len(report.layers)
    assert tindra.verify(small)
