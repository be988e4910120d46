"""A refusal tells someone who has only the file what to do, and that advice works."""

import shlex

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import tindra


@pytest.fixture
def using(make_model):
    def make(graph, domain, opset=20, **initializers):
        imports = f'"": {opset}' + (f', "{domain}": 1' if domain else "")
        return make_model(
            onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}"), **initializers
        )

    return make


@pytest.mark.parametrize(
    ("domain", "name", "opset", "advice"),
    [
        ("com.microsoft.nchwc", "Conv", 20, "for one kind of hardware. Use the file that it was made from"),
        ("com.microsoft", "NhwcMaxPool", 20, "for one kind of hardware"),
        ("", "MemcpyToHost", 20, "for one kind of hardware"),
        ("com.microsoft", "EPContext", 20, "Download the model's plain or CPU variant"),
        ("com.microsoft", "WhisperBeamSearch", 20, "Download the variant with a separate decoder"),
        ("com.microsoft", "LongformerAttention", 20, "Download a variant that is not optimised for it"),
        ("ai.onnx.contrib", "BertTokenizer", 20, "onnxruntime-extensions"),
        ("ai.onnx.preview.training", "Adam", 20, "Download the model's file for inference"),
        ("", "Gelu", 17, "an opset that is too old for its operators"),
        ("", "Frobnicate", 99, "Upgrade Tindra"),
        ("trt.plugins", "EfficientNMS_TRT", 20, "the runtime that it was made for"),
    ],
)
def test_each_kind_of_operator_has_its_advice(using, domain, name, opset, advice):
    model = using(f"(float[2] x) => (float[2] y) {{ y = {domain}{'.' if domain else ''}{name}(x) }}", domain, opset)
    with pytest.raises(tindra.errors.UnsupportedError, match=advice):
        tindra.InferenceSession(model)
    assert advice in tindra.check(model).advice[0] and advice in str(tindra.inspect(model))


WRAPPED = """(string[1] text, float[1, 3] bias) => (string[1] label, float[1, 3] scores) <{declared}> {{
  ids = ai.onnx.contrib.Tokenize(text)  numbers = Cast<to = 1>(ids)  product = MatMul(numbers, w)
  scores = Add(product, bias)  best = ArgMax<axis = 1>(scores)  label = ai.onnx.contrib.Decode(best)
}}"""


@pytest.mark.parametrize(("declared", "fed"), [("int64[1, 2] ids", "ids"), ("float[1, 2] numbers", "numbers")])
def test_the_suggested_cut_gives_a_model_that_runs(cli, cli_json, using, tmp_path, declared, fed):
    model = using(WRAPPED.format(declared=declared), "ai.onnx.contrib", w=np.float32([[1, 2, 3], [4, 5, 6]]))
    command = shlex.split(cli("check", model).stdout.split("run: tindra ")[1].splitlines()[0])
    assert cli(*command, cwd=tmp_path).returncode == 0
    outputs = cli_json("run", tmp_path / "part.onnx", "-i", f"{fed}=1,1", "-i", "bias=0")["outputs"]
    assert {port["name"]: port["first_values"] for port in outputs} == {"scores": [5, 7, 9], "best": [2]}


@pytest.mark.parametrize(
    "graph",
    [
        "(float[2, 2] x) => (float[2, 2] y) <float[2, 2] b> { a = MatMul(x, x)  b = my.Op(a)  y = MatMul(b, b) }",
        "(float[2, 2] x) => (float[2, 2] y) { untyped = my.Op(x)  y = MatMul(untyped, untyped) }",
    ],
)
def test_no_cut_is_suggested_that_would_not_work(using, graph):
    assert len(tindra.check(using(graph, "my")).advice) == 1


def test_onnxruntime_turns_its_own_format_back_as_advised(cli_error, cli_json, make_model, tmp_path):
    def save(source, name):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.optimized_model_filepath = str(tmp_path / name)
        onnxruntime.InferenceSession(source, options)
        return tmp_path / name

    model = make_model("(float[2] x) => (float[2] y) { y = Mul(x, w) }", w=np.float32([2, 3]))
    own_format = save(model, "model.ort")
    assert "ORT_DISABLE_ALL and an optimized_model_filepath" in cli_error("run", own_format)
    assert cli_json("run", save(own_format, "back.onnx"), "-i", "x=1")["outputs"][0]["first_values"] == [2, 3]
