"""Options that replace a model's initializers and sizes. The tests that take `ort` hold both engines to them."""

import pickle
import re

import numpy as np
import onnx
import pytest

import tindra
from tindra import errors

OWN, GIVEN = np.random.default_rng(0).integers(-9, 9, (2, 40, 40)).astype(np.float32)
X = np.eye(40, dtype=np.float32)[:2]
FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


@pytest.fixture
def model(make_model):
    return make_model("(float[batch, 40] x) => (float[batch, 40] y) { y = MatMul(x, w) }", w=OWN)


@pytest.fixture
def without_data(model):
    """A model whose external data file, weights.bin, does not exist."""
    proto = onnx.load(model)
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "weights.bin", offset=64)
    proto.graph.initializer[0].ClearField("raw_data")
    path = model.with_name("external.onnx")
    path.write_bytes(proto.SerializeToString())
    return path


def replacing(name="w", value=GIVEN, **fields):
    options = tindra.SessionOptions(**fields)
    options.add_initializer(name, value)
    return options


def assert_uses(session, weights):
    np.testing.assert_array_equal(session.run(None, {"x": X}), [X @ weights])


def test_an_initializer_is_replaced_in_the_models_that_have_it(ort, model, make_model):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(GIVEN)
    options.add_initializer("w", value)
    assert_uses(ort.InferenceSession(model, options), GIVEN)
    assert_uses(ort.InferenceSession(model.read_bytes(), options), GIVEN)
    other = make_model("(float[n, 40] x) => (float[n, 40] y) { y = MatMul(x, v) }", v=OWN)
    assert_uses(ort.InferenceSession(other, options), OWN)
    with pytest.raises(RuntimeError, match="already"):
        options.add_initializer("w", value)


def test_the_default_of_an_input_is_replaced(ort, make_model):
    path = make_model("(float[n, 40] x, float[40, 40] w) => (float[n, 40] y) { y = MatMul(x, w) }", w=OWN)
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(GIVEN)
    options.add_initializer("w", value)
    session = ort.InferenceSession(path, options)
    assert_uses(session, GIVEN)
    np.testing.assert_array_equal(session.run(None, {"x": X, "w": -OWN}), [X @ -OWN])


def test_an_initializer_is_replaced_before_it_is_folded_and_inside_a_branch(make_model):
    then = "t () => (float[2] a) <float[2] inner = {1, 1}> { a = Add(inner, negated) }"
    graph = f"""(bool c) => (float[2] y) {{
      negated = Neg(outer)  y = If <then_branch = {then}, else_branch = e () => (float[2] b) {{ b = Abs(outer) }}> (c)
    }}"""
    options = replacing("outer", np.float32([10, 20]))
    options.add_initializer("inner", np.float32([3, 4]))
    session = tindra.InferenceSession(make_model(graph, outer=np.float32([0, 0])), options)
    np.testing.assert_array_equal(session.run(None, {"c": np.array(True)}), [[-7, -16]])


def test_a_sparse_initializer_is_replaced(model):
    proto = onnx.load(model)
    values, indices = onnx.numpy_helper.from_array(np.float32([1]), "w"), onnx.numpy_helper.from_array(np.int64([0]))
    proto.graph.ClearField("initializer")
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [40, 40]))
    assert_uses(tindra.InferenceSession(proto, replacing()), GIVEN)


def test_a_session_keeps_the_values_that_it_opened_with(make_model):
    weights = np.asfortranarray(GIVEN), GIVEN.copy()
    graph = "(float[40, 40] x) => (float[40, 40] y) { s = Max(x, a)  y = Min(s, b) }"
    options = replacing("a", weights[0])
    options.add_initializer("b", weights[1])
    session = tindra.InferenceSession(make_model(graph, a=OWN, b=OWN), options)
    for each in weights:
        each[...] = 0
    np.testing.assert_array_equal(session.run(None, {"x": OWN}), [GIVEN])


@pytest.mark.parametrize(("value", "text"), [(GIVEN[:3], "float32 [3, 40]"), (GIVEN.astype(int), "int64 [40, 40]")])
def test_a_replacement_must_fit(model, value, text):
    message = f"the initializer 'w': it is float32 [40, 40], but its replacement is {text}"
    with pytest.raises(errors.InvalidArgumentError, match=re.escape(message)):
        tindra.InferenceSession(model, replacing(value=value))


@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes()], ids=["path", "bytes"])
def test_external_data_is_given_as_values_or_as_files(ort, without_data, form):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(GIVEN)
    options.add_external_initializers(["w"], [value])
    assert_uses(ort.InferenceSession(form(without_data), options), GIVEN)
    options.add_external_initializers(["nothing"], [value])
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail, match="nothing"):
        ort.InferenceSession(form(without_data), options)

    options, content = ort.SessionOptions(), bytes(64) + GIVEN.tobytes()
    options.add_external_initializers_from_files_in_memory(["./weights.bin"], [content], [len(content)])
    assert_uses(ort.InferenceSession(form(without_data), options), GIVEN)


def test_external_data_lies_in_a_named_folder(ort, without_data, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "weights.bin").write_bytes(bytes(64) + GIVEN.tobytes())
    options = ort.SessionOptions()
    options.add_session_config_entry(FOLDER_ENTRY, str(tmp_path / "data"))
    assert_uses(ort.InferenceSession(without_data.read_bytes(), options), GIVEN)


def test_a_model_cannot_leave_the_named_folder(without_data, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "outs.bin").write_bytes(bytes(64) + GIVEN.tobytes())
    options = tindra.SessionOptions()
    options.add_session_config_entry(FOLDER_ENTRY, str(tmp_path / "data"))
    with pytest.raises(errors.InvalidModelError, match="lies outside"):
        tindra.InferenceSession(without_data.read_bytes().replace(b"weights.bin", b"../outs.bin"), options)


@pytest.mark.parametrize(
    ("name", "length", "message"),
    [
        ("other.bin", 6464, "'weights.bin' is not among those given in memory"),
        ("weights.bin", 6463, "is truncated: it has 6463 bytes"),
        ("weights.bin", 6465, "the length of 'weights.bin' must be a whole number from 0 to 6464"),
    ],
)
def test_wrong_files_in_memory(without_data, name, length, message):
    options = tindra.SessionOptions()
    with pytest.raises(errors.Error, match=message):
        options.add_external_initializers_from_files_in_memory([name], [bytes(6464)], [length])
        tindra.InferenceSession(without_data, options)


def test_wrong_overrides():
    options = tindra.SessionOptions()
    with pytest.raises(errors.InvalidArgumentError, match="there are 2 names and 1 values"):
        options.add_external_initializers(["a", "b"], [X])
    with pytest.raises(errors.InvalidArgumentError, match="'w' must be given as an OrtValue or an array, not str"):
        options.add_initializer("w", "weights.npy")
    with pytest.raises(errors.InvalidArgumentError, match="the size of 'batch' must be a whole number"):
        options.add_free_dimension_override_by_name("batch", -1)


@pytest.mark.parametrize(("kind", "key"), [("name", "batch"), ("denotation", "Data_Batch")])
def test_an_axis_is_fixed(ort, model, kind, key):
    proto = onnx.load(model)
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{kind}")(key, 2)
    getattr(options, f"add_free_dimension_override_by_{kind}")("unused", 5)
    session = ort.InferenceSession(proto.SerializeToString(), options)
    assert [port.shape for port in session.get_inputs() + session.get_outputs()] == [[2, 40], [2, 40]]
    assert_uses(session, OWN)
    invalid = ort.capi.onnxruntime_pybind11_state.InvalidArgument
    with pytest.raises(invalid):
        session.run(None, {"x": X[:1]})

    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 3)
    with pytest.raises(invalid):
        ort.InferenceSession(proto.SerializeToString(), options)


def test_overrides_last_when_the_model_is_opened_again(model, monkeypatch):
    options = replacing()
    session = tindra.InferenceSession(model, options)
    options.add_free_dimension_override_by_name("batch", 7)  # Too late for that session.
    assert_uses(tindra.InferenceSession(model, session.get_session_options()), GIVEN)
    pickled = pickle.dumps(session)
    assert_uses(pickle.loads(pickled), GIVEN)
    monkeypatch.setattr(tindra._native, "prepared_key", lambda options: "another processor")
    assert_uses(pickle.loads(pickled), GIVEN)


def test_written_models_have_the_overrides(model, tmp_path):
    options = replacing(optimized_model_filepath=str(tmp_path / "optimized.onnx"))
    options.add_free_dimension_override_by_name("batch", 2)
    tindra.InferenceSession(model, options)
    tindra.compile(model, tmp_path / "compiled.tindra", options=options)
    for name in ("optimized.onnx", "compiled.tindra"):
        session = tindra.InferenceSession(tmp_path / name)
        assert session.get_inputs()[0].shape == [2, 40]
        assert_uses(session, GIVEN)


def test_tools_take_or_refuse_the_overrides(model):
    assert tindra.verify(model, inputs={"x": X}, expect=[X @ GIVEN], options=replacing())
    assert not tindra.verify(model, inputs={"x": X}, expect=[X @ OWN], options=replacing())
    with pytest.raises(errors.InvalidArgumentError, match="the same file"):
        tindra.compare(model, options=replacing())


def test_a_compiled_file_takes_sizes_but_not_initializers(model, tmp_path):
    compiled, options = tmp_path / "compiled.tindra", tindra.SessionOptions()
    tindra.compile(model, compiled)
    options.add_free_dimension_override_by_name("batch", 2)
    assert tindra.InferenceSession(compiled, options).get_inputs()[0].shape == [2, 40]
    with pytest.raises(errors.UnsupportedError, match="Open or compile the ONNX file"):
        tindra.InferenceSession(compiled, replacing())
