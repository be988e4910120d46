"""InferenceSession. The tests that take `ort` hold Tindra and onnxruntime to the same assertions."""

import json
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tindra
from tindra import errors

X = np.float32([[1, -2, 3], [-4, 5, -6]])
BIAS = np.float32([10, 20, 30])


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


def test_output_shapes_are_inferred(ort, make_model):
    graph = "(float[n, 2] x) => (float[?, ?] y, float[] z) { y = Relu(x)  z = Concat <axis = 1> (x, x) }"
    assert [port.shape for port in ort.InferenceSession(make_model(graph)).get_outputs()] == [["n", 2], ["n", 4]]


def test_output_shapes_are_inferred_through_an_if(ort, make_model):
    branches = "then_branch = t () => (float[] a) { a = Neg(x) }, else_branch = e () => (float[] b) { b = Abs(x) }"
    graph = f"(bool[1] c, float[1, 3] x) => (float[] y) {{ y = If <{branches}> (c) }}"
    assert ort.InferenceSession(make_model(graph)).get_outputs()[0].shape == [1, 3]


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


def test_optimized_model_filepath(ort, make_model, tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ort.InferenceSession(make_model("(float[2, 3] x) => (float[2, 3] y) { i = Identity(x)  y = Neg(i) }"), options)
    assert [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node] == ["Neg"]


def test_profiling(ort, model, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = ort.InferenceSession(model, options)
    for _ in range(3):
        session.run(None, {"x": X})
    assert session.get_profiling_start_time_ns() > 0
    path = Path(session.end_profiling())
    assert path.parent == tmp_path and path.name.startswith("trace")
    events = json.loads(path.read_text())
    assert [event["name"] for event in events].count("model_run") == 3
    kernels = [event for event in events if event["name"].endswith("_kernel_time")]
    assert len(kernels) == 6 and all(e["cat"] == "Node" and e["dur"] >= 0 and e["args"]["op_name"] for e in kernels)
    assert ort.InferenceSession(model).end_profiling() == ""


def test_ort_values(ort, model):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.device_name(), value.is_tensor(), value.tensor_size_in_bytes()) == ("cpu", True, 24)
    assert value.data_ptr() == x.ctypes.data
    session = ort.InferenceSession(model)
    np.testing.assert_array_equal(session.run(["negated"], {"x": value}), [-X])
    value.update_inplace(2 * X)
    (negated,) = session.run_with_ort_values(["negated"], {"x": value})
    np.testing.assert_array_equal(negated.numpy(), -2 * X)
    assert ort.OrtValue.ortvalue_from_shape_and_type([4], np.int64).data_type() == "tensor(int64)"


def test_a_strided_array_makes_a_dense_value(ort, model):
    session, value = ort.InferenceSession(model), ort.OrtValue.ortvalue_from_numpy(np.asfortranarray(X))
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, value.shape(), value.data_ptr())
    binding.bind_output("negated")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-X])
    np.testing.assert_array_equal(ort.OrtValue.from_dlpack(X.copy().__dlpack__()).numpy(), X)


def test_a_profile_is_written_when_its_session_ends(ort, model, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    options.intra_op_num_threads = -1
    ort.InferenceSession(model, options).run(None, {"x": X})
    (path,) = tmp_path.glob("trace*")
    assert "model_run" in path.read_text()


def test_io_binding(ort, model):
    session = ort.InferenceSession(model)
    x, total = X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("negated")
    binding.bind_output("sum", "cpu", 0, np.float32, total.shape, total.ctypes.data)
    for _ in range(2):
        x *= 2
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(total, x + BIAS)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-x, x + BIAS])

    place = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("negated", place)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal([place.numpy(), *(value.numpy() for value in binding.get_outputs())], [-X, -X])
    binding.bind_cpu_input("x", X[:1])
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_a_binding_is_made_from_its_session(ort, model):
    session = ort.InferenceSession(model)
    binding = ort.IOBinding(session)
    binding.bind_cpu_input("x", X)
    binding.bind_output("negated")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-X])


def test_private_fields_that_libraries_read(ort, model):
    session = ort.InferenceSession(model)
    assert (session._model_path, session._model_bytes) == (str(model), None)
    assert (session._providers, session._provider_options) == (["CPUExecutionProvider"], {"CPUExecutionProvider": {}})
    assert describe(session._inputs_meta + session._outputs_meta) == describe(
        session.get_inputs() + session.get_outputs()
    )
    assert session._model_meta.graph_name == "test" and session._sess_options.intra_op_num_threads == 0
    session = ort.InferenceSession(model.read_bytes())
    assert (session._model_path, session._model_bytes) == (None, model.read_bytes())


def test_bits_are_read_as_another_type(ort, make_model):
    session = ort.InferenceSession(make_model("(bfloat16[2] x) => (float[2] y) { y = Cast <to = 1> (x) }"))
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3F80, 0xC000]), onnx.TensorProto.BFLOAT16)
    np.testing.assert_array_equal(session.run(None, {"x": value}), [[1, -2]])


def test_run_async(ort, model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, answers = ort.InferenceSession(model, options), queue.Queue()
    session.run_async(["negated"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    outputs, user_data, error = answers.get(timeout=60)
    assert (user_data, error) == ("mine", "")
    np.testing.assert_array_equal(outputs, [-X])


def test_errors_have_onnxruntimes_names(ort, model, tmp_path):
    named = ort.capi.onnxruntime_pybind11_state
    with pytest.raises(named.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(named.InvalidProtobuf):
        ort.InferenceSession(b"<html></html>")
    with pytest.raises(named.InvalidArgument):
        ort.InferenceSession(model).run(None, {"x": X.T})


def test_terminate_ends_an_endless_loop(ort, endless_model):
    session, options = ort.InferenceSession(endless_model), ort.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(Exception, match=r"cancelled|terminate flag"):
        session.run(None, {"go": np.array(True), "x": X}, options)
    options.terminate = False
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    np.testing.assert_array_equal(session.run(None, {"go": np.array(False), "x": X}, options), [X])


def test_log_severity_silences_warnings(make_model, recwarn, request):
    model = make_model("(float x) => (float y) { y = Neg(x) }", opset=99)
    tindra.InferenceSession(model, tindra.SessionOptions(log_severity_level=3))
    request.addfinalizer(lambda: tindra.set_default_logger_severity(2))
    tindra.set_default_logger_severity(3)
    tindra.InferenceSession(model)
    assert not recwarn
    with pytest.warns(UserWarning, match="opset 99"):
        tindra.InferenceSession(model, tindra.SessionOptions(log_severity_level=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intra_op_num_threads": -2}, "intra_op_num_threads must be a whole number"),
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
