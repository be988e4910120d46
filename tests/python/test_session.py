"""InferenceSession. The tests that take `ort` hold Tindra and onnxruntime to the same assertions."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import tindra
from tindra import errors

X = np.float32([[1, -2, 3], [-4, 5, -6]])
BIAS = np.float32([10, 20, 30])


@pytest.fixture(params=[tindra, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


@pytest.fixture
def model(make_model):
    graph = """(float[batch, 3] x, float[3] bias) => (float[batch, 3] sum, float[batch, 3] negated) {
      sum = Add(x, bias)  negated = Neg(x)
    }"""
    return make_model(graph, bias=BIAS)


def describe(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()], ids=["str", "Path", "bytes"])
def test_opens_and_runs(ort, model, form):
    session = ort.InferenceSession(path_or_bytes=form(model), sess_options=None, providers=["CPUExecutionProvider"])
    outputs = session.run(output_names=None, input_feed={"x": X}, run_options=ort.RunOptions())
    assert type(outputs) is list
    np.testing.assert_array_equal(outputs, [X + BIAS, -X], strict=True)


def test_selects_outputs(ort, model):
    session = ort.InferenceSession(model)
    np.testing.assert_array_equal(session.run(["negated"], {"x": X}), [-X])
    np.testing.assert_array_equal(session.run(("negated", "sum"), {"x": X}), [-X, X + BIAS])
    assert len(session.run([], {"x": X})) == 2


def test_overrides_an_initializer(ort, model):
    session = ort.InferenceSession(model)
    assert describe(session.get_overridable_initializers()) == [("bias", "tensor(float)", [3])]
    np.testing.assert_array_equal(session.run(["sum"], {"x": X, "bias": -BIAS}), [X - BIAS])


def test_describes_ports(ort, make_model):
    graph = "(double[batch, ?, 3] x, seq(int64[2]) items, bool flag) => (double[batch, ?, 3] y) { y = Neg(x) }"
    session = ort.InferenceSession(make_model(graph))
    assert describe(session.get_inputs()) == [
        ("x", "tensor(double)", ["batch", None, 3]),
        ("items", "seq(tensor(int64))", []),
        ("flag", "tensor(bool)", []),
    ]
    assert describe(session.get_outputs()) == [("y", "tensor(double)", ["batch", None, 3])]


def test_metadata(ort, model):
    proto = onnx.load(model)
    proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "maker", "example", "Adds.", 7
    proto.graph.doc_string = "Größe"
    onnx.helper.set_model_props(proto, {"labels": "cat,dog"})
    meta = ort.InferenceSession(proto.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description, meta.version) == ("maker", "example", "Adds.", 7)
    assert (meta.graph_name, meta.graph_description) == ("test", "Größe")
    assert meta.custom_metadata_map == {"labels": "cat,dog"}


def test_common_options(ort, model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    session = ort.InferenceSession(model, options)
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    np.testing.assert_array_equal(session.run(["negated"], {"x": X}), [-X])


def test_missing_provider_warns_and_falls_back(ort, model):
    assert "CPUExecutionProvider" in ort.get_available_providers() and ort.get_device() == "CPU"
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as caught:
        session = ort.InferenceSession(model, providers=[("CUDAExecutionProvider", {"device_id": 0})])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert ort is onnxruntime or caught[0].filename == __file__


def test_options_that_promise_a_file_warn(model, tmp_path, recwarn):
    options = tindra.SessionOptions(optimized_model_filepath=str(tmp_path / "optimized.onnx"), log_severity_level=3)
    tindra.InferenceSession(onnx.load(model), options)
    assert not recwarn
    options.log_severity_level = 2
    with pytest.warns(UserWarning, match="optimized_model_filepath is ignored"):
        tindra.InferenceSession(model, options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intra_op_num_threads": -1}, "intra_op_num_threads must be a whole number"),
        ({"max_batch": 1.5}, "max_batch must be a whole number"),
        ({"memory_limit": "12 parsecs"}, "expected a size such as"),
    ],
)
def test_wrong_options(model, options, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        tindra.InferenceSession(model, tindra.SessionOptions(**options))


def test_unusable_model(make_model, model, tmp_path):
    with pytest.raises(errors.FileAccessError, match=r"absent\.onnx': No such file or directory"):
        tindra.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidFileError):
        tindra.InferenceSession(model.read_bytes()[:30])
    with pytest.raises(errors.InvalidArgumentError, match="a model must be a path, bytes"):
        tindra.InferenceSession(7)
    with pytest.raises(errors.UnsupportedError, match="Frobnicate"):
        session = tindra.InferenceSession(make_model("(float[2, 3] x) => (float[2, 3] y) { y = Frobnicate(x) }"))
        session.run(None, {"x": X})


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"z": X}, "no input named 'z'. It takes 'x' (float32 [batch, 3])"),
        (None, {}, "input 'x' is missing"),
        (None, {"x": X.astype(np.float64)}, "input 'x' has type float64, but the model takes float32"),
        (None, {"x": X.T}, "input 'x' has shape [3, 2], but the model takes [batch, 3]"),
        (None, {"x": None}, "input 'x': an input must be an array, a list or a number, not NoneType"),
        (None, {"x": [[1, 2, 3], [4]]}, "input 'x': cannot make an input array from this list"),
        (None, {"x": np.zeros((1, 3), "datetime64[s]")}, "input 'x': ONNX has no element type"),
        (None, {0: X}, "expected a string, got int"),
        (None, [X], "input_feed must map names to arrays, but is list"),
        (["total"], {"x": X}, "no output named 'total'. It gives 'sum', 'negated'"),
        ("sum", {"x": X}, "output_names must be a list of names"),
    ],
)
def test_wrong_run(model, names, feed, message):
    with pytest.raises(errors.InvalidArgumentError, match=re.escape(message)):
        tindra.InferenceSession(model).run(names, feed)


def test_failing_node_is_named(make_model):
    session = tindra.InferenceSession(make_model("(int64 i) => (float y) { y = Gather(table, i) }", table=BIAS))
    with pytest.raises(errors.RunFailedError, match="Gather"):
        session.run(None, {"i": np.array(3)})
    assert session.run(None, {"i": np.array(2)}) == [30]


def test_terminate(model):
    with pytest.raises(errors.CancelledError):
        tindra.InferenceSession(model).run(None, {"x": X}, tindra.RunOptions(terminate=True))


def test_name_that_is_not_utf8(model):
    session = tindra.InferenceSession(model.read_bytes().replace(b"sum", b"s\xffm"))
    np.testing.assert_array_equal(session.run([session.get_outputs()[0].name], {"x": X}), [X + BIAS])


def test_threads_share_a_session(model):
    session = tindra.InferenceSession(model)
    batches = [np.full((size, 3), size, np.float32) for size in range(1, 200)]
    with ThreadPoolExecutor(8) as pool:
        for x, (total,) in zip(batches, pool.map(lambda x: session.run(["sum"], {"x": x}), batches), strict=True):
            np.testing.assert_array_equal(total, x + BIAS)


def test_run_releases_the_gil(make_model, request):
    session = tindra.InferenceSession(make_model("(float[n] x) => (float[n] y) { y = Tanh(x) }"))
    feed = {"x": np.ones(200_000, np.float32)}
    # With no switches forced, the other thread can only advance when this one lets go of the GIL.
    interval = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1000)
    go, advanced = threading.Event(), threading.Event()
    threading.Thread(target=lambda: go.wait() and advanced.set()).start()
    go.set()
    assert any(session.run(None, feed) and advanced.is_set() for _ in range(2000))


def test_interpreter_may_end_while_daemon_threads_run(model):
    script = """
import sys, threading, time, numpy, tindra
session = tindra.InferenceSession(sys.argv[1])
def serve():
    while True:
        session.run(None, {"x": numpy.ones((1000, 3), numpy.float32)})
for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.05)
"""
    result = subprocess.run([sys.executable, "-c", script, model], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
