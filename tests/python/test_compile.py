"""`tindra compile`, and what sessions and tools make of its files. test_compiled_format.py has the format itself."""

import os
import platform
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import tindra
from tindra import errors

SAMPLE = Path(__file__).parents[1] / "compiled" / "version1.tindra"
PREPARED_AGAIN = "the model was prepared again"


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def open_prepared(model, options=None):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", PREPARED_AGAIN)
        return tindra.InferenceSession(model, options)


def open_portable(model):
    with pytest.warns(UserWarning, match=f"{PREPARED_AGAIN}.*'excluded operators: none'.*'excluded operators: Det'"):
        return tindra.InferenceSession(model, tindra.SessionOptions(exclude_ops=["Det"]))


def interface(session):
    return session.get_inputs(), session.get_overridable_initializers(), session.get_outputs(), session.get_modelmeta()


def assert_round_trip(model, *feeds):
    """The prepared form answers bit for bit as the model does, and the portable one but for rounding."""
    compiled = model.with_suffix(".tindra")
    tindra.compile(model, compiled)
    original = tindra.InferenceSession(model)
    prepared = [open_prepared(compiled), open_prepared(compiled.read_bytes())]
    portable = [open_portable(compiled), open_portable(compiled.read_bytes())]
    for session in prepared + portable:
        assert interface(session) == interface(original)
        for feed in feeds:
            for actual, expected in zip(session.run(None, feed), original.run(None, feed), strict=True):
                actual, expected = np.asarray(actual), np.asarray(expected)
                if session in portable and expected.dtype.kind == "f":
                    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)
                else:
                    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.fixture
def network(make_model):
    graph = """(float[n, 8, h, w] x) => (float[n, 40] y) {
        [conv] a = Conv <pads = [1, 1, 1, 1]> (x, filters, bias)
        [relu] b = Relu(a)
        [pool] c = ReduceMean <keepdims = 0> (b, axes)
        [dense] y = MatMul(c, weights)
    }"""
    return make_model(
        graph, filters=floats(20, 8, 3, 3), bias=floats(20), weights=floats(20, 40), axes=np.int64([2, 3])
    )


@pytest.fixture
def compiled(network):
    path = network.with_suffix(".tindra")
    tindra.compile(network, path)
    return path


def test_dynamic_axes_and_metadata_stay(network):
    model = onnx.load(network)
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "maker", "org", "about", "graph"
    model.model_version = 7
    onnx.helper.set_model_props(model, {"licence": "MIT", "classes": "å, ä"})
    onnx.save(model, network)
    assert_round_trip(network, {"x": floats(1, 8, 5, 7)}, {"x": floats(3, 8, 16, 12)}, {"x": floats(0, 8, 4, 4)})


def test_nested_subgraphs_with_weights_of_their_own(make_model):
    graph = """(float[n, 32] x, int64 turns, bool first) => (float[n, 32] y) {
        y = Loop(turns, , x) <body = turn (int64 i, bool go, float[n, 32] state) => (bool on, float[n, 32] next) {
            on = Identity(go)
            next = If(first) <
                then_branch = one () => (float[n, 32] a) { p = MatMul(state, weights) a = Tanh(p) },
                else_branch = two () => (float[n, 32] b) { b = Add(state, x) }
            >
        }>
    }"""
    feeds = [{"x": floats(2, 32), "turns": np.array(3), "first": np.array(first)} for first in (True, False)]
    assert_round_trip(make_model(graph, weights=floats(32, 32) / 8), *feeds)


def test_strings_sequences_and_constant_outputs(make_model):
    graph = """(int64[n] i, string[1] tail) => (string[n] y, seq(int64[n]) both, bool[3] flags, float[0] nothing) {
        word = Gather(words, i)
        y = StringConcat(word, tail)
        both = SequenceConstruct(i, i)
    }"""
    constants = {"words": np.array(["", "é", "x" * 300], object), "flags": [True, False, True], "nothing": floats(0)}
    assert_round_trip(make_model(graph, **constants), {"i": np.int64([2, 0, 1]), "tail": np.array(["!"], object)})


def test_inputs_with_fallbacks_can_still_be_fed(make_model):
    model = make_model("(float[n, 40] x, float[40, 40] w) => (float[n, 40] y) { y = MatMul(x, w) }", w=floats(40, 40))
    assert_round_trip(model, {"x": floats(2, 40)}, {"x": floats(2, 40), "w": floats(40, 40, seed=1)})


def test_weights_narrower_than_a_byte(make_model):
    model = onnx.load(make_model("(float s) => (float[4099] y) { y = DequantizeLinear(q, s) }", opset=21))
    model.graph.initializer.append(
        onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [4099], np.arange(4099) % 16 - 8)
    )
    assert_round_trip(make_model(model), {"s": np.array(0.5, np.float32)})


def test_weights_of_several_chunks_from_external_data(make_model, tmp_path):
    model = onnx.load(make_model("(float[n, 900] x) => (float[n, 700] y) { y = MatMul(x, w) }", w=floats(900, 700)))
    onnx.save(model, tmp_path / "external.onnx", save_as_external_data=True, location="external.data")
    assert_round_trip(tmp_path / "external.onnx", {"x": floats(2, 900)})


def test_shapes_fix_axes_in_both_forms(cli_json, network, tmp_path):
    cli_json("compile", network, tmp_path / "a.tindra", "--dim", "n=2")
    tindra.compile(network, tmp_path / "b.tindra", shape=(2, 8, 4, 6))
    for name, shape in ("a", [2, 8, "h", "w"]), ("b", [2, 8, 4, 6]):
        for session in open_prepared(tmp_path / f"{name}.tindra"), open_portable(tmp_path / f"{name}.tindra"):
            assert (session.get_inputs()[0].shape, session.get_outputs()[0].shape) == (shape, [2, 40])
            with pytest.raises(errors.InvalidArgumentError, match="axis 0 must be 2"):
                session.run(None, {"x": floats(1, 8, 4, 6)})


def test_the_report(cli, cli_json, network, tmp_path):
    out = tmp_path / "out.tindra"
    report = cli_json("compile", network, out)
    assert (report["bytes"], report["format_version"]) == (out.stat().st_size, 1)
    assert [report[form]["nodes"] for form in ("original", "portable", "prepared")] == [4, 4, 3]
    written = out.read_bytes()
    assert cli("compile", network, out, "--threads", 1).stdout.strip() == str(tindra.compile(network, out))
    assert out.read_bytes() == written


def test_options_are_part_of_the_key_in_any_order(network, tmp_path):
    out = tmp_path / "out.tindra"
    tindra.compile(network, out, options=tindra.SessionOptions(exclude_ops=["Relu", "Conv"]))
    open_prepared(out, tindra.SessionOptions(exclude_ops=["Conv", "Relu"], max_batch=1, intra_op_num_threads=1))
    for options, reason in [
        ({}, "'excluded operators: Conv, Relu', and this session has 'excluded operators: none'"),
        ({"backend": "reference"}, "'back end: cpu', and this session has 'back end: reference'"),
        ({"exclude_ops": ["Conv", "Relu"], "disabled_rules": ["winograd"]}, "has 'disabled rules: winograd'"),
    ]:
        with pytest.warns(UserWarning, match=reason):
            tindra.InferenceSession(out, tindra.SessionOptions(**options))
    with pytest.raises(errors.InvalidArgumentError, match="no back end named 'abacus'"):
        tindra.InferenceSession(out, tindra.SessionOptions(backend="abacus"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several instruction sets")
@pytest.mark.parametrize(("made", "opened"), [("baseline", "avx2"), ("avx2", "baseline"), ("avx2", "avx2")])
def test_another_instruction_set_prepares_again(cli, network, tmp_path, made, opened):
    out, x = tmp_path / "out.tindra", floats(2, 8, 6, 6)
    np.save(tmp_path / "x.npy", x)
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX2")
    assert cli("compile", network, out, env=os.environ | {"TINDRA_ISA": made}).returncode == 0
    result = cli(
        "run", out, "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npy", env=os.environ | {"TINDRA_ISA": opened}
    )
    assert result.returncode == 0, result.stderr
    reason = f"compiled with 'instruction set: {made}', and this session has 'instruction set: {opened}'"
    assert (reason in result.stderr) == (PREPARED_AGAIN in result.stderr) == (made != opened)
    (expected,) = tindra.InferenceSession(network).run(None, {"x": x})
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, rtol=1e-4, atol=1e-4)


def test_in_may_be_out_and_open_sessions_outlive_their_file(make_model, network):
    feed = {"x": floats(1, 8, 4, 4)}
    expected = tindra.InferenceSession(network).run(None, feed)
    tindra.compile(network, network)
    sessions = [open_prepared(network)]
    tindra.compile(network, network)
    sessions.append(open_prepared(network))
    tindra.compile(make_model("(float[1] x) => (float[1] y) { y = Neg(x) }"), network)
    assert open_prepared(network).run(None, {"x": np.float32([1])}) == [-1]
    network.unlink()
    for session in sessions:
        np.testing.assert_array_equal(session.run(None, feed), expected)


def test_every_tool_opens_it_whatever_its_name(cli_json, compiled, tmp_path):
    path = compiled.rename(tmp_path / "no_suffix")
    for model in path, path.read_bytes():
        assert tindra.check(model).passed
        assert tindra.inspect(model).inputs[0].name == "x"
        assert tindra.optimize(model, tmp_path / "optimized.onnx").compared
        tindra.extract(model, tmp_path / "part.onnx", outputs=["b"])
        assert [node.name for node in onnx.load(tmp_path / "part.onnx").graph.node] == ["conv", "relu"]
    onnx.checker.check_model(tmp_path / "optimized.onnx", full_check=True)
    assert cli_json("run", path)["outputs"][0]["name"] == "y"


def test_the_plan_is_the_original_s_with_its_nodes_names(network, compiled):
    original, report = (tindra.inspect(model, plan=True, shape=(1, 8, 4, 4)) for model in (network, compiled))
    assert report.partitions == original.partitions and not report.warnings
    assert ["conv", "relu"] in [sorted(step.nodes) for step in report.partitions[0].steps]
    report = tindra.inspect(compiled, plan=True, options=tindra.SessionOptions(backend="reference"))
    assert [warning.startswith(PREPARED_AGAIN) for warning in report.warnings] == [True]


def test_upscale_takes_it(cli, tmp_path):
    root = Path(__file__).parents[2]
    tindra.compile(root / "models" / "upscale" / "upscale3x.onnx", tmp_path / "up.tindra")
    for name, model in ("built-in.png", []), ("compiled.png", ["-m", tmp_path / "up.tindra"]):
        result = cli("upscale", root / "examples" / "astronaut.png", "--score", "-o", tmp_path / name, *model)
        assert result.returncode == 0 and PREPARED_AGAIN not in result.stderr, result.stderr
    assert (tmp_path / "compiled.png").read_bytes() == (tmp_path / "built-in.png").read_bytes()


def test_a_failure_leaves_the_output_alone(cli_error, make_model, network, compiled, tmp_path):
    unknown = make_model("(float[1] x) => (float[1] y) { y = Frobnicate(x) }")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "unsupported operator: Frobnicate" in cli_error("compile", unknown, compiled)
    assert "no rule named 'nonsense'" in cli_error("compile", network, compiled, "--disable", "nonsense")
    assert "depth" in cli_error("compile", network, compiled, "--dim", "depth=2")
    assert "cannot write" in cli_error("compile", network, tmp_path / "missing" / "out.tindra")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("arguments", [[], ["--backend", "reference"], ["--exclude-ops", "Det"]])
def test_the_version_1_sample_gives_its_answer(cli, tmp_path, arguments):
    """Without arguments its prepared form is used for as long as its key fits. With them it never is."""
    env = os.environ | ({"TINDRA_ISA": "baseline"} if platform.machine() == "x86_64" else {})
    inputs, outputs = SAMPLE.with_suffix(".inputs.npz"), tmp_path / "outputs.npz"
    result = cli("run", SAMPLE, "-i", inputs, "-o", outputs, *arguments, env=env)
    assert result.returncode == 0, result.stderr
    actual, expected = np.load(outputs), np.load(SAMPLE.with_suffix(".outputs.npz"))
    np.testing.assert_allclose(actual["scores"], expected["scores"], rtol=1e-5)
    assert actual["label"].tolist() == expected["label"].tolist()

    def key(path):
        return path.read_bytes()[192:].partition(b"\0")[0]

    assert cli("compile", SAMPLE, tmp_path / "today.tindra", env=env).returncode == 0
    assert (PREPARED_AGAIN in result.stderr) == (bool(arguments) or key(SAMPLE) != key(tmp_path / "today.tindra"))
    assert cli("check", SAMPLE).returncode == 0
