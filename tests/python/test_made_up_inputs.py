"""The shapes and values of the inputs that a user does not give."""

import numpy as np
import onnx
import pytest

TEXT = """(int64[batch, tokens] ids, int64[batch, tokens] attention_mask) => (float[batch, tokens, 2] y) {
  wide = Unsqueeze(ids, axes)  narrow = Cast<to = 6>(wide)  flat = Squeeze(narrow, axes)  y = Gather(table, flat)
}"""


@pytest.fixture
def made(cli_json, tmp_path):
    """The values that `tindra run` makes for a model's inputs, which are added to its outputs to be seen."""

    def run(path, *flags):
        model = onnx.load(path)
        model.graph.output.extend(model.graph.input)
        onnx.save(model, tmp_path / "shown.onnx")
        cli_json("run", tmp_path / "shown.onnx", "-o", tmp_path / "made.npz", *flags)
        return dict(np.load(tmp_path / "made.npz"))

    return run


@pytest.fixture
def shapes(cli_json):
    return lambda *arguments: {port["name"]: port["shape"] for port in cli_json("run", *arguments)["inputs"]}


@pytest.fixture
def taking(make_model):
    """A model with these inputs, the first named x, that does no work."""
    return lambda inputs: make_model(f"({inputs}) => (int64[rank] y) {{ y = Shape(x) }}")


@pytest.fixture
def text_model(make_model):
    return make_model(TEXT, axes=[0], table=np.zeros((7, 2), np.float32))


@pytest.mark.parametrize("spelling", ["2x3x4x5", "2,3,4,5", "[2, 3, 4, 5]", "x=(2, 3, 4, 5)"])
def test_shape_spellings(shapes, taking, spelling):
    assert shapes(taking("float[n, 3, h, w] x"), "--shape", spelling) == {"x": [2, 3, 4, 5]}


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[n, 3, h, w]", [1, 3, 224, 224]),
        ("float[?, ?, ?, ?]", [1, 3, 224, 224]),
        ("uint8[?, ?, ?, 3]", [1, 224, 224, 3]),
        ("int64[?, ?]", [1, 128]),
        ("float[seq, batch, 8]", [128, 1, 8]),
        ("float[batch, 2, past_length, 8]", [1, 2, 0, 8]),
        ("float", []),
    ],
)
def test_default_sizes(shapes, taking, declared, expected):
    assert shapes(taking(f"{declared} x")) == {"x": expected}


def test_sizes_that_the_model_insists_on_are_found(shapes, make_model):
    model = make_model(
        "(float[n, c, h, w] x) => (float[n, 2] y) { a = Conv(x, kernel)  b = Flatten(a)  y = MatMul(b, dense) }",
        kernel=np.ones((1, 1, 1, 1), np.float32),
        dense=np.ones((28 * 28, 2), np.float32),
    )
    assert shapes(model) == {"x": [1, 1, 28, 28]}


def test_length_stays_within_a_table_of_positions(shapes, make_model):
    model = make_model(
        """(int64[batch, tokens] x) => (float[tokens, 2] y) {
          shape = Shape(x)  count = Gather(shape, one)  positions = Range(zero, count, one)
          y = Gather(table, positions)
        }""",
        zero=0,
        one=1,
        table=np.zeros((40, 2), np.float32),
    )
    assert shapes(model) == {"x": [1, 32]}


@pytest.mark.parametrize("flags", [["--shape", "2x5"], ["--shape", "ids=2x5"], ["--dim", "batch=2,tokens=5"]])
def test_sizes_carry_over_to_other_inputs(shapes, text_model, flags):
    assert shapes(text_model, *flags) == {"ids": [2, 5], "attention_mask": [2, 5]}


def test_a_given_input_decides_the_others_sizes(shapes, text_model, tmp_path):
    np.save(tmp_path / "ids.npy", np.zeros((3, 4), np.int64))
    assert shapes(text_model, "-i", tmp_path / "ids.npy")["attention_mask"] == [3, 4]


def test_indices_cover_their_table_and_masks_are_ones(made, text_model):
    inputs = made(text_model)
    assert set(inputs["ids"].flat) == set(range(7))
    assert set(inputs["attention_mask"].flat) == {1}


def test_other_values(made, make_model):
    ports = "float[999] x, float[999] variance, uint8[9999] pixels, int64[2, 3] position_ids, int64[2] lengths, bool on"
    inputs = made(make_model(f"({ports}) => (float[999] y) {{ y = Sqrt(variance) }}"))
    assert -1 <= inputs["x"].min() < -0.9 and 0.9 < inputs["x"].max() < 1
    assert inputs["variance"].min() > 0
    assert (inputs["pixels"].min(), inputs["pixels"].max()) == (0, 255)
    assert inputs["position_ids"].tolist() == [[0, 1, 2], [0, 1, 2]]
    assert inputs["lengths"].tolist() == [3, 3] and not inputs["on"]


def test_seed(made, taking):
    model = taking("float[50] x, float[50] other")
    first, again, reseeded = made(model), made(model, "--seed", 0), made(model, "--seed", 1)
    np.testing.assert_array_equal(first["x"], again["x"])
    assert not np.any(first["x"] == reseeded["x"]) and not np.any(first["x"] == first["other"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "2x4"], "the shape [2, 4] fits no input. The model takes 'x' (float32 [n, 3])"),
        (["--shape", "x=2x4"], "input 'x' has shape [2, 4], but the model takes float32 [n, 3]"),
        (["--shape", "z=2x3"], "no input named 'z'"),
        (["--shape", "2x3", "--shape", "4x3"], "two shapes have no name"),
        (["--dim", "batch=2"], "no input has a dynamic axis named 'batch'. The model takes 'x' (float32 [n, 3])"),
        (["--dim", "n=2", "--shape", "4x3"], "input 'x' has shape [4, 3], but n=2 was asked for"),
    ],
)
def test_choices_that_cannot_hold(cli_error, taking, flags, message):
    assert message in cli_error("run", taking("float[n, 3] x"), *flags)


def test_open_rank_needs_a_shape(cli_error, shapes, taking):
    model = taking("float[] x")
    assert "Give one with --shape x=" in cli_error("run", model)
    assert shapes(model, "--shape", "2x2") == {"x": [2, 2]}
    assert "more elements than 64 bits" in cli_error("run", model, "--shape", "2000000000x2000000000x2000000000")
