"""Made-up inputs for models that carry a state from run to run, and that take settings."""

import numpy as np
import onnx
import pytest

RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.uniform(-0.3, 0.3, shape).astype(np.float32)


@pytest.fixture
def shapes(cli_json):
    return lambda *arguments: {port["name"]: port["shape"] for port in cli_json("run", *arguments)["inputs"]}


@pytest.fixture
def detector(make_model):
    """A branch for each sample rate, which needs a window of its own length and reads an LSTM's stacked state."""

    def branch(name):
        return f"""{name} () => (float[?, ?, ?] {name}_h) {{
          {name}_wave = Unsqueeze(input, one)  {name}_frames = Conv<strides = [64]>({name}_wave, {name}_window)
          {name}_x = Transpose<perm = [2, 0, 1]>({name}_frames)
          {name}_h0, {name}_c0 = Split<num_outputs = 2>(carried)
          {name}_y, {name}_h = LSTM<hidden_size = 8>({name}_x, w, r, "", "", {name}_h0, {name}_c0)
        }}"""

    return make_model(
        f"""(float[?, ?] input, float[2, ?, 8] carried, int64 sr) => (float[?, ?, ?] y) {{
          is_wide = Equal(sr, wide_rate)
          y = If<then_branch = {branch("wide")}, else_branch = {branch("narrow")}>(is_wide)
        }}""",
        one=[1],
        wide_rate=16000,
        wide_window=weights(4, 1, 256),
        narrow_window=weights(4, 1, 1000),
        w=weights(1, 32, 4),
        r=weights(1, 32, 8),
    )


def test_a_state_has_the_batch_of_the_input(shapes, detector):
    assert shapes(detector) == {"input": [1, 512], "carried": [2, 1, 8], "sr": []}
    assert shapes(detector, "--shape", "input=3x300")["carried"] == [2, 3, 8]
    assert shapes(detector, "--shape", "carried=2x5x8")["input"] == [5, 512]


def test_the_branch_that_a_given_value_chooses_decides_the_sizes(shapes, detector):
    assert shapes(detector, "-i", "sr=8000")["input"] == [1, 16000]


def test_every_tool_works_without_inputs(cli_json, detector, tmp_path):
    cases = cli_json("verify", detector)["cases"]
    assert [case["verdict"] for case in cases] == ["passed"] * 3
    assert "carried [2, 2, 8]" in cases[-1]["label"]
    assert [
        row["batch"] for row in cli_json("bench", detector, "--batch", "1,4", "--runs", 1, "--profile")["results"]
    ] == [1, 4]
    assert cli_json("check", detector)["passed"]
    assert cli_json("optimize", detector, tmp_path / "out.onnx")["not_compared"] == []


@pytest.mark.parametrize("axes", ["?, ?, ?", "layers, n, units"])
def test_states_with_no_fixed_axis(shapes, make_model, axes):
    model = make_model(
        f"""(float[?, ?, 4] x, float[{axes}] a, float[{axes}] b) => (float[?, ?, ?, ?] y) {{
          y = LSTM<hidden_size = 24, direction = "bidirectional">(x, w, r, "", "", a, b)
        }}""",
        w=weights(2, 96, 4),
        r=weights(2, 96, 24),
    )
    assert shapes(model) == {"x": [128, 1, 4], "a": [2, 1, 24], "b": [2, 1, 24]}


def test_streaming_caches_get_the_lengths_that_their_layers_need(shapes, make_model):
    model = make_model(
        """(float[?, 6, ?] x, float[?, 6, ?] left, float[?, ?, ?] other) => (float[?, 6, ?] y) {
          a = Concat<axis = 2>(left, x)  b = Conv<dilations = [5]>(a, k)  c = Add(b, x)
          d = Concat<axis = 2>(other, c)  e = Conv(d, k)  y = Add(e, c)
        }""",
        k=weights(6, 6, 4),
    )
    made = shapes(model, "--shape", "x=2x6x40")
    assert made == {"x": [2, 6, 40], "left": [2, 6, 15], "other": [2, 6, 3]}


def test_a_state_shares_the_batch_by_the_name_of_its_axis(cli_json, make_model):
    model = make_model(
        "(float[2, N, 8] h, float[N, 8] x) => (float[2, N, 8] y) { y = Add(h, x) }",
    )
    assert [port["shape"] for port in cli_json("run", model)["inputs"]] == [[2, 1, 8], [1, 8]]


def test_unnamed_axes_follow_a_given_input(shapes, make_model):
    model = make_model(
        "(int64[?, ?] ids, int64[?, ?] mask, int64[?] lengths) => (int64[?, ?] y) { y = Mul(ids, mask) }"
    )
    assert shapes(model, "-i", "ids=[[1, 2, 3], [4, 5, 6]]") == {"ids": [2, 3], "mask": [2, 3], "lengths": [2]}


def test_indices_that_only_a_branch_reads(cli_json, make_model):
    model = make_model(
        """(int64[50] ids, float[1] x) => (float[50] y) {
          up = Greater(x, zero)
          y = If<then_branch = a () => (float[50] p) { p = Gather(table, ids) },
                 else_branch = b () => (float[50] q) { q = Gather(table, ids) }>(up)
        }""",
        zero=np.float32(0),
        table=np.arange(5, dtype=np.float32),
    )
    output = cli_json("run", model)["outputs"][0]
    assert (output["min"], output["max"]) == (0, 4)


@pytest.mark.parametrize(
    ("body", "metadata", "expected"),
    [("y = Greater(sr, k)", {}, 16000), ("y = Equal(sr, k)", {}, 22050), ("y = Greater(sr, k)", {"sr": "8000"}, 8000)],
)
def test_a_sample_rate_is_one_that_the_model_knows(cli_json, make_model, body, metadata, expected):
    model = onnx.load(make_model(f"(int64 sr) => (int64 rate, bool y) {{ rate = Identity(sr)  {body} }}", k=22050))
    onnx.helper.set_model_props(model, metadata)
    assert cli_json("run", make_model(model))["outputs"][0]["first_values"] == [expected]


@pytest.fixture
def speaker(make_model):
    """Noise decides how long its output is."""
    return make_model(
        """(float[8] x, float[2] scales) => (float[?] y, float[2] used) {
          noise = RandomUniformLike(x)  level = Gather(scales, first)  speed = Gather(scales, second)
          scaled = Mul(noise, level)  stretched = Add(scaled, speed)  total = ReduceSum(stretched)
          frames = Mul(total, many)  count = Cast<to = 7>(frames)  tiled = Tile(x, count)
          shape = Shape(tiled)  flat = Reshape(tiled, shape)  y = Tanh(flat)  used = Identity(scales)
        }""",
        first=0,
        second=1,
        many=np.float32(100),
    )


def test_factors_are_one_unless_they_scale_noise(cli_json, speaker):
    assert cli_json("run", speaker)["outputs"][1]["first_values"] == [0, 1]


def test_noise_that_is_switched_off_is_no_fault(cli_json, make_model):
    body = "noise = RandomNormalLike(x)  scaled = Mul(noise, noise_scale)  y = Add(x, scaled)"
    assert cli_json("verify", make_model(f"(float[64] x, float noise_scale) => (float[64] y) {{ {body} }}"))["passed"]


def test_verify_is_inconclusive_where_chance_decides_a_shape(cli_json, speaker):
    report = cli_json("verify", speaker, "-i", "scales=1,1", status=1)
    assert report["verdict"] == "inconclusive" and "draws random numbers" in report["reason"]
