"""How values cross between Python and the engine."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from onnx import TensorProto, helper

import tindra
from tindra import _arrays, errors

TYPES = [code for code in TensorProto.DataType.values() if code not in (TensorProto.UNDEFINED, TensorProto.STRING)]
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def session_of(operator, input_type, output_type=None, **attributes):
    ports = helper.make_value_info("x", input_type), helper.make_value_info("y", output_type or input_type)
    graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"], **attributes)], "g", ports[:1], ports[1:])
    return tindra.InferenceSession(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]))


def tensor_type(code):
    return helper.make_tensor_type_proto(code, None)


def identity(code):
    session = session_of("Identity", tensor_type(code))
    return lambda value: session.run(None, {"x": value})[0]


def sample_of(code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    is_signed = dtype.name.startswith(("int", "float", "bfloat", "complex")) and "e8m0" not in dtype.name
    return np.array([[1, -2, 1], [-1, 1, 1]] if is_signed else [[1, 2, 1], [2, 1, 1]]).astype(dtype)


@pytest.mark.parametrize("code", TYPES, ids=TensorProto.DataType.Name)
def test_every_type_crosses_both_ways(code):
    x = sample_of(code)
    for given, expected in [(x, x), (x.T, x.T), (x.tolist(), x), (x[0, 1], x[0, 1, ...]), (x[:0], x[:0])]:
        y = identity(code)(given)
        assert (y.dtype, y.shape, y.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    "code", [code for code in TYPES if code > TensorProto.COMPLEX128], ids=TensorProto.DataType.Name
)
def test_the_engine_reads_ml_dtypes_values_rightly(code):
    cast = session_of("Cast", tensor_type(code), tensor_type(TensorProto.FLOAT), to=TensorProto.FLOAT)
    np.testing.assert_array_equal(cast.run(None, {"x": sample_of(code)})[0], sample_of(code).astype(np.float32))


def test_without_ml_dtypes_the_error_says_what_to_install(monkeypatch):
    cast = session_of(
        "Cast", tensor_type(TensorProto.FLOAT), tensor_type(TensorProto.BFLOAT16), to=TensorProto.BFLOAT16
    )
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    _arrays.dtype_of.cache_clear()
    with pytest.raises(errors.UnsupportedError, match="pip install --upgrade ml_dtypes"):
        cast.run(None, {"x": X})


class OnlyDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


LAYOUTS = {
    "strided": np.repeat(X, 2, axis=2)[..., ::2],
    "reversed": X[::-1].copy()[::-1],
    "column-major": np.asfortranarray(X),
    "read-only": np.frombuffer(X.tobytes(), np.float32).reshape(X.shape),
    "misaligned": np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape),
    "byte-swapped": X.astype(">f4"),
    "subclass": X.view(np.recarray),
    "nested lists": X.astype(int).tolist(),
    "buffer": memoryview(X),
    "dlpack": OnlyDLPack(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    (y,) = session_of("Neg", tensor_type(TensorProto.FLOAT)).run(None, {"x": LAYOUTS[layout]})
    np.testing.assert_array_equal(y, -X, strict=True)


def test_python_numbers_take_the_models_type_only_if_they_fit():
    assert identity(TensorProto.UINT8)([255, 2.0]).tolist() == [255, 2]
    assert identity(TensorProto.INT64)(2**62 + 1) == 2**62 + 1
    for values in ([256], [-1], [0.5], [np.nan]):
        with pytest.raises(errors.InvalidArgumentError, match="some are not uint8 values"):
            identity(TensorProto.UINT8)(values)
    with pytest.raises(errors.InvalidArgumentError, match="some are not uint64 values"):
        identity(TensorProto.UINT64)([-1])


def test_strings():
    words = [["größe", ""], ["a\0b", "字"]]
    for given in (words, np.array(words), np.array(words, object), np.char.encode(words)):
        y = identity(TensorProto.STRING)(given)
        assert y.dtype == object and y.tolist() == words
    assert identity(TensorProto.STRING)("word").shape == ()
    with pytest.raises(errors.InvalidArgumentError, match="input 'x': expected a string, got int"):
        identity(TensorProto.STRING)(["a", 1])


def test_sequences():
    session = session_of("Identity", helper.make_sequence_type_proto(tensor_type(TensorProto.FLOAT)))
    (items,) = session.run(None, {"x": [X, [1, 2]]})
    assert type(items) is list and [item.tolist() for item in items] == [X.tolist(), [1, 2]]
    assert not np.shares_memory(items[0], X)
    assert session.run(None, {"x": []}) == [[]]
    with pytest.raises(errors.InvalidArgumentError, match="give a list of arrays"):
        session.run(None, {"x": X})
    with pytest.raises(
        errors.InvalidArgumentError, match="input 'x' has an item of type float64, but the model takes float32"
    ):
        session.run(None, {"x": [X.astype(np.float64)]})


def test_optionals():
    session = session_of("Identity", helper.make_optional_type_proto(tensor_type(TensorProto.FLOAT)))
    assert session.run(None, {"x": None}) == session.run(None, {}) == [None]
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], X)


def test_outputs_are_the_callers_own(make_model):
    graph = """(float[2, 3, 4] x) => (float[2, 3, 4] a, float[2, 3, 4] b, float[2, 3, 4] same, float[2, 3, 4] fixed) {
      a = Neg(x)  b = Identity(a)  same = Identity(x)  fixed = Identity(weights)
    }"""
    session, x = tindra.InferenceSession(make_model(graph, weights=2 * X)), X.copy()
    first = session.run(None, {"x": x})
    for output in first:
        output += 1
    second = session.run(None, {"x": x})
    del session
    gc.collect()
    np.testing.assert_array_equal(second, [-X, -X, X, 2 * X])
    np.testing.assert_array_equal(first, np.add(second, 1))


def test_numpy_copies_nothing_and_nothing_is_kept():
    session = session_of("Neg", tensor_type(TensorProto.FLOAT))
    x = np.frombuffer(bytes(400_000), np.float32)
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y.shape == x.shape and peak < x.nbytes / 10
    reference = weakref.ref(x)
    del x
    assert reference() is None
