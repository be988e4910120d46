"""Reading and writing ONNX files, against files that the onnx package writes and reads."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

import tindra
from tindra.errors import FileAccessError, InvalidFileError, InvalidModelError, LimitExceededError, UnsupportedError

X = np.float32([1, -2, 3])


def parse(text, ir_version=10, opset=20):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1]> g {text}')


def run(model, **inputs):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return tindra.InferenceSession(source).run(None, inputs)


def constant_model(tensor):
    output = helper.make_tensor_value_info("y", tensor.data_type, tensor.dims)
    graph = helper.make_graph([helper.make_node("Identity", [tensor.name], ["y"])], "g", [], [output], [tensor])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)])


@pytest.fixture
def rewrite(tmp_path):
    """Reads a model and writes it out whole, which must satisfy onnx.checker."""

    def through_tindra(model):
        tindra.extract(model, tmp_path / "written.onnx")
        written = onnx.load(tmp_path / "written.onnx")
        onnx.checker.check_model(written)
        return written

    return through_tindra


NUMERIC_TYPES = sorted(set(TensorProto.DataType.values()[:27]) - {TensorProto.UNDEFINED, TensorProto.STRING})


@pytest.mark.parametrize("code", NUMERIC_TYPES, ids=TensorProto.DataType.Name)
@pytest.mark.parametrize("count", [0, 7, 5001])
@pytest.mark.parametrize("raw", [True, False], ids=["raw", "typed"])
def test_every_type_and_storage_field_survives(rewrite, code, count, raw):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    values = np.resize([1, -2, 0, -1, 1, 1, -2], count)
    if code == TensorProto.FLOAT8E8M0 or "UINT" in TensorProto.DataType.Name(code):
        values = np.abs(values) | 1
    values = (values * (1 + 2j) if dtype.kind == "c" else values).astype(dtype)
    tensor = numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [count], values)
    written = numpy_helper.to_array(rewrite(constant_model(tensor)).graph.initializer[0])
    assert written.dtype == dtype
    assert written.tolist() == values.tolist()


def test_narrow_integers_keep_their_sign():
    model = parse("() => (float[3] y) { y = Cast<to=1>(w) }", opset=21)
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, [3], [-8, 7, -1]))
    assert run(model)[0].tolist() == [-8, 7, -1]


def test_strings_survive(rewrite):
    tensor = helper.make_tensor("w", TensorProto.STRING, [3], [b"", "é".encode(), b"a\xffb"])
    assert rewrite(constant_model(tensor)).graph.initializer[0].string_data == tensor.string_data


def sparse_model(indices, dims=(2, 3)):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), dims)
    model = parse("() => (float[2,3] y) { y = Add(w, c) }")
    model.graph.sparse_initializer.append(sparse)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_become_dense(rewrite, indices):
    for model in sparse_model(indices), rewrite(sparse_model(indices)):
        assert run(model)[0].tolist() == [[0, 10, 0], [0, 0, 14]]


def test_sizes_are_checked_before_anything_is_allocated():
    with pytest.raises(InvalidModelError, match="has the index 3"):
        run(sparse_model([[0, 1], [0, 3]]))
    with pytest.raises(LimitExceededError, match="sparse tensors expand"):
        run(sparse_model([1, 5], dims=[2**20, 2**20]))
    for dims, message in ([2**40], "but has 4"), ([2**40, 2**40], "64 bits"), ([-1], "negative"), ([1] * 65, "rank"):
        with pytest.raises(tindra.Error, match=message):
            run(constant_model(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, float_data=[1])))


def test_an_initializer_that_is_an_input_is_a_default_only_from_ir_4(rewrite):
    text = "(float[3] x, float[3] w = {1, 1, 1}) => (float[3] y) { y = Add(x, w) }"
    assert run(rewrite(parse(text, 4, 9)), x=X, w=X)[0].tolist() == (2 * X).tolist()
    with pytest.raises(tindra.Error, match="'w'"):
        run(parse(text, 3, 8), x=X, w=X)
    written = rewrite(parse(text, 3, 8))
    assert (written.ir_version, [port.name for port in written.graph.input]) == (4, ["x"])


def test_what_has_one_meaning_runs_and_is_repaired(rewrite):
    model = parse("(float[3] x) => (float[3] y) { [twin] y = Abs(t)  [twin] t = Neg(x) }")
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    model.graph.name = ""
    assert run(model, x=X)[0].tolist() == [1, 2, 3]
    assert [(node.op_type, node.name) for node in rewrite(model).graph.node] == [("Neg", "twin"), ("Abs", "twin_1")]


CHOICE = "If(c) <then_branch = t () => (float[3] p) { p = Neg(late) }, else_branch = e () => (float[3] late) {}>"


@pytest.mark.parametrize(
    ("body", "factor"),
    [
        ("a = Neg(x)  b = Neg(x)  y = Add(a, b)", -2),
        ("a = Neg(x)  b = Neg(x)  s = Add(b, late)  late = Neg(x)  y = Add(s, a)", -3),
        (f"a = Neg(x)  b = Neg(x)  s = {CHOICE}  late = Add(a, b)  y = Sub(s, b)", 3),
    ],
    ids=["sorted", "read before it is made", "captured before it is made"],
)
def test_repeated_nodes_give_their_values_in_any_order(body, factor):
    model = parse(f"(float[3] x, bool c) => (float[3] y) {{ {body} }}")
    assert run(model, x=X, c=np.array(True))[0].tolist() == (factor * X).tolist()


@pytest.mark.parametrize(
    "draw",
    [
        "RandomUniformLike(x)",
        "If(c) <then_branch = t () => (float[3] p) { p = RandomUniformLike(x) },"
        " else_branch = e () => (float[3] x) {}>",
    ],
)
def test_repeated_nodes_draw_their_own_random_numbers(draw):
    model = parse(f"(float[3] x, bool c) => (float[3] a, float[3] b) {{ a = {draw}  b = {draw} }}")
    first, second = run(model, x=X, c=np.array(True))
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[a] y = Add(x, ghost)", r"node 'a' \(Add\): nothing defines its input 'ghost'"),
        ("y = Neg(x)  [b] y = Abs(x)", r"node 'b' \(Abs\): the value 'y' is defined twice"),
        ("y = Neg(x)  [b] y = Neg(x)", r"node 'b' \(Neg\): the value 'y' is defined twice"),
        ("y = Neg(y)", "cycle"),
        ("t = Neg(x)", "nothing defines the output 'y'"),
        ("t = Neg(y)  y = Abs(t)", "cycle"),
        ("y = other.Neg(x)", "no opset for the domain 'other'"),
    ],
)
def test_what_has_no_meaning_is_refused(body, message):
    with pytest.raises(InvalidModelError, match=message):
        run(parse(f"(float[3] x) => (float[3] y) {{ {body} }}"), x=X)


def test_newer_versions_load_with_a_warning(cli, make_model):
    result = cli("run", make_model(parse("(float[3] x) => (float[3] y) { y = Neg(x) }", 99, 99)))
    assert result.returncode == 0
    assert "IR version 99" in result.stderr and "opset 99" in result.stderr


def test_metadata_and_declarations_survive(rewrite):
    model = parse("(float[n,?,3] x) => (float[n,m,3] y) <float[n,k,3] t> { t = Neg(x)  y = Abs(t) }")
    model.producer_name, model.producer_version, model.domain, model.model_version = "maker", "1.2", "org.example", 7
    model.doc_string, model.graph.doc_string, model.graph.input[0].doc_string = "model", "graph", "port"
    helper.set_model_props(model, {"b": "1", "a": "2"})
    for node in model.graph.node:
        node.ClearField("domain")
    assert rewrite(model) == model


def test_a_provably_wrong_output_declaration_is_repaired(rewrite):
    written = rewrite(parse("(float[3] x) => (int64[2,2] y) { y = Neg(x) }"))
    assert written.graph.output[0].type == written.graph.input[0].type


def function(text, opset=20):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {text}'


def test_functions_are_inlined_with_their_attributes_and_defaults(rewrite):
    model = parse(
        "(float[3] x) => (float[3] y, float[3] z, float[3] same) {"
        "  y, same = local.Outer<slope = 0.5>(x)  z = local.Inner(x) }"
        + function("Outer <slope> (a) => (b, a) { t = local.Inner<alpha: float = @slope>(a)  b = Add(t, t) }")
        + function(
            "Inner <alpha: float = 0.25> (a, low) => (b) { t = Clip(a, low)  b = LeakyRelu<alpha: float = @alpha>(t) }"
        )
    )
    for variant in model, rewrite(model):
        assert [y.tolist() for y in run(variant, x=X)] == [[2, -2, 6], [1, -0.5, 3], [1, -2, 3]]


def test_subgraphs_capture_through_every_level_and_inside_functions(rewrite):
    model = parse(
        "(bool c, float[3] x) => (float[3] y) { y = local.Choose(c, late)  late = Neg(x) }"
        + function("""Choose (flag, a) => (b) {
            b = If(flag) <
                then_branch = outer () => (float[3] r) {
                    r = If(flag) <then_branch = t () => (float[3] s) { s = Add(a, a) },
                                  else_branch = e () => (float[3] s) { s = Identity(a) }> },
                else_branch = other () => (float[3] r) { r = Abs(a) }> }""")
    )
    for variant in model, rewrite(model):
        assert run(variant, c=np.array(True), x=X)[0].tolist() == [-2, 4, -6]
        assert run(variant, c=np.array(False), x=X)[0].tolist() == [1, 2, 3]


def call_chain(depth, body, leaf="b = Neg(a)"):
    functions = [function(f"F{i} (a) => (b) {{ {body.format(f'local.F{i + 1}')} }}") for i in range(depth)]
    last = function(f"F{depth} (a) => (b) {{ {leaf} }}")
    return parse("(float[3] x) => (float[3] y) { y = local.F0(x) }" + "".join(functions) + last)


def test_function_expansion_is_limited():
    assert run(call_chain(60, "b = {0}(a)"), x=X)[0].tolist() == [-1, 2, -3]
    with pytest.raises(LimitExceededError, match="nested deeper"):
        run(call_chain(70, "b = {0}(a)"))
    with pytest.raises(InvalidModelError, match="calls itself"):
        run(call_chain(2, "b = {0}(a)", leaf="b = local.F0(a)"))
    doubling = call_chain(40, "t = {0}(a)  b = {0}(t)")
    doubling.functions[-1].doc_string = " " * 2**20
    for tool in run, tindra.check:
        with pytest.raises(LimitExceededError, match="functions expand"):
            tool(doubling)


def external_model(folder, location, **keys):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **keys}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(constant_model(tensor).SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_found_at_its_offset_and_through_a_caches_links(tmp_path):
    blob = external_model(tmp_path / "blobs", "wéights data", offset=1, length=12)
    (tmp_path / "blobs" / "0123").write_bytes(b"?" + X.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "model.onnx").symlink_to(blob)
    (tmp_path / "snapshot" / "wéights data").symlink_to("../blobs/0123")
    assert run(tmp_path / "snapshot" / "model.onnx")[0].tolist() == X.tolist()


def test_external_data_is_found_in_a_caches_shared_store_but_not_in_anothers(tmp_path):
    store = tmp_path / "cache" / "blobs"
    (store / "ab").mkdir(parents=True)
    (store / "ab" / "ab12").write_bytes(X.tobytes())
    (store / ".huggingface-shared-blobs").touch()
    inside, outside = (external_model(tmp_path / folder, "w") for folder in ("cache/snapshot", "download"))
    for model in inside, outside:
        model.with_name("w").symlink_to(store / "ab" / "ab12")
    assert run(inside)[0].tolist() == X.tolist()
    with pytest.raises(InvalidModelError, match="outside the model's folder"):
        run(outside)


def test_external_data_must_lie_in_the_models_folder(tmp_path):
    outside = tmp_path / "model-other"
    outside.write_bytes(X.tobytes())
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "link").symlink_to(outside)
    for location in outside, "../model-other", "a/../../model-other", "link":
        with pytest.raises(InvalidModelError, match="outside the model's folder"):
            run(external_model(tmp_path / "model", location))


def test_external_data_is_checked(tmp_path):
    (tmp_path / "w").write_bytes(X.tobytes())
    for keys, message in [
        ({"offset": 1}, "truncated"),
        ({"offset": 2**64 - 1}, "truncated"),
        ({"offset": -4}, "not a number"),
        ({"length": 8}, "needs 12 bytes"),
    ]:
        with pytest.raises(tindra.Error, match=message):
            run(external_model(tmp_path, "w", **keys))
    with pytest.raises(FileAccessError, match="'absent' is missing"):
        run(external_model(tmp_path, "absent"))
    with pytest.raises(UnsupportedError, match="by its path"):
        run(external_model(tmp_path, "w").read_bytes())


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "content")
    return file.getvalue()


FOREIGN_FILES = {
    "empty": b"",
    "truncated": parse("(float[3] x) => (float[3] y) { y = Neg(x) }").SerializeToString()[:30],
    "an HTML page": b"\n\n<!DOCTYPE html>\n<html lang='en'><head></head></html>",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "a PyTorch checkpoint": zipped("model/data.pkl"),
    "a Python pickle, such as a PyTorch checkpoint": pickle.dumps({"weight": 1}),
    "a zip archive": zipped("model.onnx"),
    "a gzip archive": gzip.compress(b"content"),
    "a tar archive": tarfile.TarInfo("model.onnx").tobuf() + bytes(1024),
    "not an ONNX model": b"plain text",
}


@pytest.mark.parametrize("kind", FOREIGN_FILES)
def test_a_file_that_is_no_model_is_called_what_it_is(tmp_path, kind):
    (tmp_path / "model.onnx").write_bytes(FOREIGN_FILES[kind])
    with pytest.raises(InvalidFileError, match=rf"model.onnx': the file is {kind}.*\. [A-Z]"):
        run(tmp_path / "model.onnx")
