"""`tindra run`: its summary, its files and its errors."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

X = np.float32([[1, -2, 3], [-4, 5, -6]])


@pytest.fixture
def relu(make_model):
    return make_model("(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }")


@pytest.fixture
def pair(make_model):
    return make_model(
        "(float[n, 3] a, float[n, 3] b) => (float[n, 3] d, float[n, 3] s) { d = Sub(a, b) s = Add(a, b) }"
    )


@pytest.fixture
def npy(tmp_path):
    def save(array, name="x"):
        np.save(tmp_path / f"{name}.npy", array)
        return tmp_path / f"{name}.npy"

    return save


def load_pb(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def test_summary_statistics(cli, cli_json, make_model, npy):
    model = make_model("(float[n] x) => (float[n] y) { y = Identity(x) }")
    finite = np.random.default_rng(0).normal(100, 3, 2000).astype(np.float32)
    path = npy(np.concatenate([finite, np.float32([np.nan, np.inf, -np.inf])]))
    (output,) = cli_json("run", model, "-i", path)["outputs"]
    assert (output["name"], output["type"], output["shape"]) == ("y", "float32", [2003])
    assert (output["min"], output["max"], output["nans"], output["infinities"]) == (finite.min(), finite.max(), 1, 2)
    assert (output["mean"], output["deviation"]) == pytest.approx((finite.mean(dtype=float), finite.std(dtype=float)))
    assert output["first_values"] == finite[:10].tolist() and output["top_classes"] == []
    assert "1 NaN and 2 infinite of 2003 elements" in cli("run", model, "-i", path).stdout


@pytest.mark.parametrize("operator", ["Identity", "Softmax"])
def test_top_classes_of_logits_and_of_probabilities(cli, cli_json, make_model, npy, operator):
    model = make_model(f"(float[1, 7] x) => (float[1, 7] y) {{ y = {operator}(x) }}")
    path = npy(np.log(np.float32([[2, 50, 4, 25, 10, 8, 1]])))
    (best,) = cli_json("run", model, "-i", path)["outputs"][0]["top_classes"]
    assert [entry["index"] for entry in best] == [1, 3, 4, 5, 2]
    assert [entry["probability"] for entry in best] == pytest.approx([0.5, 0.25, 0.1, 0.08, 0.04], rel=1e-5)
    assert "1 (50.0%)  3 (25.0%)" in cli("run", model, "-i", path).stdout


def test_an_embedding_has_no_classes(cli_json, make_model):
    model = make_model("(float[1, 7] x) => (float[1, 7] text_embeds) { text_embeds = Relu(x) }")
    assert cli_json("run", model)["outputs"][0]["top_classes"] == []


def test_summary_of_other_types(cli, make_model):
    model = make_model(
        """() => (int64[1] big, bool[2] flags, string[1] words, float[0] none, seq(float[2]) items) {
          big = Identity(a)  flags = Identity(b)  words = Identity(c)  none = Identity(d)
          items = SequenceConstruct(e, e)
        }""",
        a=[2**62 + 1],
        b=[True, False],
        c=np.array(["a\x1b[2Jb"], object),
        d=np.float32([]),
        e=np.float32([0.5, 2]),
    )
    text = cli("run", model).stdout
    for part in [str(2**62 + 1), "true  false", r"'a\x1b[2Jb'", "float32 [0]", "sequence of 2", "0.5  2"]:
        assert part in text


@pytest.mark.parametrize(("name", "load"), [("y.npy", np.load), ("y.pb", load_pb)])
def test_writes_one_output(cli_json, relu, npy, tmp_path, name, load):
    assert cli_json("run", relu, "-i", npy(X), "-o", tmp_path / name)["written"] == str(tmp_path / name)
    np.testing.assert_array_equal(load(tmp_path / name), np.maximum(X, 0), strict=True)


def test_writes_a_folder(cli_json, pair, npy, tmp_path):
    cli_json("run", pair, "-i", npy(X), "-i", npy(3 * X, "b"), "-o", f"{tmp_path}/out/")
    np.testing.assert_array_equal(load_pb(tmp_path / "out/output_0.pb"), -2 * X)
    np.testing.assert_array_equal(load_pb(tmp_path / "out/output_1.pb"), 4 * X)


@pytest.mark.parametrize("form", ["in order", "named", "mixed", "npz", "npz in order", "picked", "folder", "pb"])
def test_ways_to_give_two_inputs(cli_json, pair, npy, tmp_path, form):
    a, b = npy(X, "lr=0.1"), npy(3 * X, "b")
    np.savez(tmp_path / "named.npz", b=3 * X, a=X)
    np.savez(tmp_path / "plain.npz", X, 3 * X)
    (folder := tmp_path / "test_data_set_0").mkdir()
    onnx.save_tensor(numpy_helper.from_array(X, "an older name"), folder / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(3 * X, "b"), folder / "input_1.pb")
    files = {
        "in order": [a, b],
        "named": [f"b={b}", f"a={a}"],
        "mixed": [b, f"a={a}"],
        "npz": [tmp_path / "named.npz"],
        "npz in order": [tmp_path / "plain.npz"],
        "picked": [f"b={tmp_path / 'named.npz'}", a],
        "folder": [folder],
        "pb": [folder / "input_1.pb", folder / "input_0.pb"],
    }[form]
    cli_json("run", pair, *(word for file in files for word in ("-i", file)), "-o", tmp_path / "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["d"], -2 * X)


@pytest.mark.parametrize("name", ["in.png", "in.jpg"])
def test_picture_as_input(cli_json, make_model, tmp_path, name):
    model = make_model("(float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Identity(x) }")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)).save(tmp_path / name)
    cli_json("run", model, "-i", tmp_path / name, "-o", tmp_path / "y.npy")
    expected = np.asarray(Image.open(tmp_path / name)).transpose(2, 0, 1)[None] / 255
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=0.01)
    assert cli_json("run", model, "-i", tmp_path / name, "--shape", "1x3x4x5")["outputs"][0]["shape"] == [1, 3, 4, 5]


@pytest.mark.parametrize(
    ("declared", "given"),
    [("float", np.float64([0.1, np.nan])), ("int32", np.int64([-5, 7])), ("bool", np.int64([0, 1]))],
)
def test_harmless_conversions(cli, make_model, npy, tmp_path, declared, given):
    model = make_model(f"({declared}[2] x) => ({declared}[2] y) {{ y = Identity(x) }}")
    result = cli("run", model, "-i", npy(given), "-o", tmp_path / "y.npy")
    output = np.load(tmp_path / "y.npy")
    assert f"converted from {given.dtype} to {output.dtype}" in result.stderr
    np.testing.assert_array_equal(output, given.astype(output.dtype))


@pytest.mark.parametrize(
    ("declared", "given"),
    [("float", np.float64([1e300])), ("int32", np.int64([2**31])), ("uint64", np.int64([-1])), ("bool", np.int64([2]))],
)
def test_lossy_conversions_are_refused(cli_error, make_model, npy, declared, given):
    model = make_model(f"({declared}[1] x) => ({declared}[1] y) {{ y = Identity(x) }}")
    assert f"input 'x' has type {given.dtype}, with values that do not fit" in cli_error("run", model, "-i", npy(given))


def test_unusable_model(cli_error, make_model, relu, tmp_path):
    assert "absent.onnx': No such file or directory" in cli_error("run", tmp_path / "absent.onnx")
    (tmp_path / "empty").mkdir()
    assert "a folder" in cli_error("run", tmp_path / "empty")
    for content in [b"", b"<html>Not found</html>", relu.read_bytes()[:30]]:
        (tmp_path / "damaged.onnx").write_bytes(content)
        assert "damaged.onnx" in cli_error("run", tmp_path / "damaged.onnx")
    assert "Frobnicate" in cli_error("run", make_model("(float[1] x) => (float[1] y) { y = Frobnicate(x) }"))


def test_unusable_input(cli_error, relu, npy, tmp_path):
    def error(*files):
        return cli_error("run", relu, *(word for file in files for word in ("-i", file)))

    assert "no input named 'z'. It takes 'x' (float32 [n, 3])" in error(f"z={npy(X)}")
    assert "input 'x' has type int64, but the model takes float32" in error(npy(X.astype(np.int64)))
    assert "input 'x' has shape [3, 2], but the model takes float32 [n, 3]" in error(npy(X.T))
    assert "input 'x' has shape [6]" in error(npy(X.ravel()))
    assert "more tensors are given than the model has inputs" in error(npy(X), npy(X))
    assert "input 'x' is given twice" in error(f"x={npy(X)}", f"x={npy(X)}")
    assert "absent.npy': No such file or directory" in error(tmp_path / "absent.npy")
    np.savez(tmp_path / "in.npz", z=X)
    assert "no input named 'z'" in error(tmp_path / "in.npz")
    (tmp_path / "cut.npy").write_bytes(npy(X).read_bytes()[:-4])
    assert "cut.npy" in error(tmp_path / "cut.npy")


def test_unusable_output(cli_error, relu, pair, tmp_path):
    assert "End the name in .npy, .npz or .pb" in cli_error("run", relu, "-o", tmp_path / "y.txt")
    assert "can hold one tensor, but the model has 2 outputs" in cli_error("run", pair, "-o", tmp_path / "y.npy")
    assert "No such file or directory" in cli_error("run", relu, "-o", tmp_path / "absent/y.npy")
    assert sorted(tmp_path.iterdir()) == [relu, pair]
