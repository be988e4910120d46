"""Values that are typed after -i in the place of a file."""

import numpy as np
import pytest

import tindra


@pytest.fixture
def echo(make_model):
    """A model that gives back its inputs, which are declared as `float[n] x`."""

    def make(*inputs):
        names = [port.split()[-1] for port in inputs]
        body = "  ".join(f"{name}_out = Identity({name})" for name in names)
        return make_model(f"({', '.join(inputs)}) => ({', '.join(port + '_out' for port in inputs)}) {{ {body} }}")

    return make


@pytest.fixture
def typed(cli_json, tmp_path):
    def run(model, *texts, flags=()):
        arguments = [word for text in texts for word in ("-i", text)]
        cli_json("run", model, *arguments, *flags, "-o", tmp_path / "out.npz")
        return {name.removesuffix("_out"): array for name, array in np.load(tmp_path / "out.npz").items()}

    return run


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("int64", "16000", np.int64(16000)),
        ("int64", "[16000]", np.int64(16000)),
        ("int64[1]", "16e3", np.int64([16000])),
        ("int64", "-9223372036854775808", np.int64(-(2**63))),
        ("int64", "9007199254740993", np.int64(2**53 + 1)),
        ("uint64", "18446744073709551615", np.uint64(2**64 - 1)),
        ("float[1]", "+1", np.float32([1])),
        ("float[3]", "0.667, 1,.8", np.float32([0.667, 1, 0.8])),
        ("float16[n]", "(-inf, nan, 0.1,)", np.float16([-np.inf, np.nan, 0.1])),
        ("double", "0.1", np.float64(0.1)),
        ("bool[1]", "True", np.array([True])),
        ("bool[n]", "false,1,0", np.array([False, True, False])),
        ("int32[batch, n]", "1,2,3", np.int32([[1, 2, 3]])),
        ("int32[n, batch]", "1,2,3", np.int32([[1], [2], [3]])),
        ("int32[n, 1]", "1,2,3", np.int32([[1], [2], [3]])),
        ("int32[n, m]", "7", np.int32([[7]])),
        ("uint8[n, 2]", "[[1, 2], [3, 4]]", np.uint8([[1, 2], [3, 4]])),
        ("uint8[2, 2]", "1,2,3,4", np.uint8([[1, 2], [3, 4]])),
        ("float[2, 3]", "0", np.zeros((2, 3), np.float32)),
        ("float[n]", "[]", np.float32([])),
        ("float[]", "[[1], [2]]", np.float32([[1], [2]])),
        ("string[1]", "Hello, wörld = 1", np.array(["Hello, wörld = 1"])),
        ("string[n]", "42", np.array(["42"])),
        ("string[n]", '"notes.txt"', np.array(["notes.txt"])),
        ("string[n, m]", """["a, \\"b\\"", 'c]', d e]""", np.array([['a, "b"', "c]", "d e"]])),
    ],
)
def test_values_take_the_inputs_type_and_rank(echo, typed, declared, text, expected):
    np.testing.assert_array_equal(typed(echo(f"{declared} x"), f"x={text}")["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("declared", "text", "message"),
    [
        ("int64", "x=1.5", "input 'x': expected a whole number that int64 can hold, got '1.5'"),
        ("int64", "x=9223372036854775808", "that int64 can hold"),
        ("uint8", "x=256", "that uint8 can hold, got '256'"),
        ("uint64", "x=-1", "that uint64 can hold"),
        ("bool", "x=2", "expected true, false, 1 or 0"),
        ("float", "x=true", "expected a number"),
        ("float", "x=1e39", "that float32 can hold"),
        ("float", "x=1e-60", "that float32 can hold"),
        ("float16", "x=2049", "float16 cannot hold 2049 exactly. Write 2048"),
        ("float[3]", "x=1,2", "the values have shape [2], but the model takes float32 [3]"),
        ("float[3]", "x=[1]", "the values have shape [1]"),
        ("float[n]", "x=1,,2", "expected a value"),
        ("float[n]", "x=[1 2]", "got '1 2'"),
        ("float[n]", "x=[1, 2", "expected ',' or ']', got the end"),
        ("float[n, m]", "x=[[1, 2], [3]]", "must have one shape, but have [2] and [1]"),
        ("float[n]", "x=" + "[" * 1000, "nested deeper than the limit"),
        ("float[n]", "x=001.npy", "'001.npy': No such file or directory"),
        ("string[n]", "x=absent.npy", "'absent.npy': No such file or directory"),
        ("string[n]", "x=[CLS] a [SEP]", "put it in double quotes"),
        ("seq(float[n])", "x=1,2", "cannot be typed"),
        ("int64", "rate=16000", "no input named 'rate'. It takes 'x'"),
    ],
)
def test_values_that_do_not_fit(cli_error, echo, declared, text, message):
    assert message in cli_error("run", echo(f"{declared} x"), "-i", text)


def test_values_without_a_name_go_to_the_next_input(echo, typed):
    given = typed(echo("int64[n] a", "float b", "bool c"), "1,2", "b=-3", "true")
    assert {name: array.tolist() for name, array in given.items()} == {"a": [1, 2], "b": -3, "c": True}


def test_a_lone_value_fills_the_shape_that_the_others_imply(echo, typed):
    model = echo("int64[?, ?] ids", "int64[?, ?] mask", "float[2, ?, 4] state")
    given = typed(model, "mask=1", "state=0", "ids=[[5, 6, 7], [8, 9, 10]]")
    np.testing.assert_array_equal(given["mask"], np.ones((2, 3), np.int64), strict=True)
    np.testing.assert_array_equal(given["state"], np.zeros((2, 2, 4), np.float32), strict=True)
    assert typed(echo("float[n] x"), "x=2", flags=["--dim", "n=3"])["x"].tolist() == [2, 2, 2]


@pytest.mark.parametrize(("name", "text"), [("5", "x=5"), ("5", "5"), ("x=5", "x=5")])
def test_a_file_that_exists_is_always_meant(echo, typed, tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    with open(name, "wb") as file:
        np.save(file, np.int64(9))
    model = echo("int64 x")
    assert typed(model, text)["x"] == 9 and typed(model, "x=[5]")["x"] == 5


def test_the_python_tools_take_numbers_and_text(echo):
    model = echo("int64 sr", "float[2] scales")
    assert tindra.verify(model, inputs={"sr": 8000, "scales": "1,2"}, expect=[np.int64(8000), np.float32([1, 2])])
