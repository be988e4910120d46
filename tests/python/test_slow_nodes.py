"""What `check` and `inspect` say of the nodes that will run on the reference back end."""

import numpy as np
import pytest

import tindra

# Det stands for any operator without a tuned kernel. The first test fails if it ever gets one.
SQUARES = "float[64, 32, 32]"


def slow(model, **options):
    return [(node.nodes, node.operator, node.within) for node in tindra.inspect(model, **options).slow_nodes]


def test_the_list_agrees_with_a_real_run(cli, cli_json, make_model):
    model = make_model(f"({SQUARES} x) => (float[64] y) {{ square = MatMul(x, x)  y = Det(square) }}")
    steps = cli_json("bench", model, "--runs", 1, "--profile")["results"][0]["profile"]["steps"]
    on_reference = [step["nodes"] for step in steps if step["backend"] == "reference"]
    for command in ["check", "inspect"]:
        assert [node["nodes"] for node in cli_json(command, model)["slow_nodes"]] == on_reference == [["y"]]
        assert "slow: node 'y' (Det) runs on the reference back end, as no tuned" in cli(command, model).stdout
    assert tindra.check(model)


def test_light_nodes_constants_and_shapes_are_not_listed(make_model):
    model = make_model(
        """(float[n, 64] x, float[2, 2] small) => (float[n, 64] y, float z) {
          folded = Det(squares)  shape = Shape(x)  ones = ConstantOfShape<value = float[1] {1}>(shape)
          lower = Trilu(ones)  a = Add(x, folded)  y = Mul(a, lower)  z = Det(small)
        }""",
        squares=np.ones((64, 32, 32), np.float32),
    )
    assert slow(model, dim={"n": 4000}) == []
    assert str(tindra.check(model)).strip() == f"{model}: no problems"


def test_sizes_and_options_count(make_model):
    model = make_model("(float[n, 32, 32] x) => (float[n] y) { r = Relu(x)  y = Det(r) }")
    assert slow(model) == [] and slow(model, dim={"n": 64}) == [(["y"], "Det", None)]
    options = tindra.SessionOptions()
    options.exclude_ops = ["Relu"]
    heaviest = tindra.inspect(model, dim={"n": 64}, options=options).slow_nodes[0]
    assert (heaviest.operator, heaviest.reason) == ("Relu", "its operator is excluded")


def test_both_branches_are_entered_unless_shapes_decide(make_model):
    branches = """If<then_branch = a () => (float[64] p) { p = Det(x) },
                     else_branch = b () => (float[64] q) { r = Neg(x)  q = Det(r) }>(on)"""
    by_input = make_model(f"({SQUARES} x, bool on) => (float[64] y) {{ y = {branches} }}")
    assert sorted(slow(by_input)) == [(["p"], "Det", "y"), (["q"], "Det", "y")]
    by_shape = f"(float[n, 32, 32] x) => (float[n] y) {{ size = Size(x)  on = Greater(size, k)  y = {branches} }}"
    assert slow(make_model(by_shape, k=5000), dim={"n": 64}) == [(["p"], "Det", "y")]


@pytest.mark.parametrize(("trips", "expected"), [(2, False), (500, True)])
def test_a_loops_body_counts_for_each_trip_and_is_not_run(make_model, trips, expected):
    body = """b (int64 i, bool on, float[32, 32] v) => (bool more, float[32, 32] w) {
      d = Det(v)  more = Equal(d, d)  w = Add(v, d)
    }"""
    model = make_model(
        f"(float[32, 32] x) => (float[32, 32] y) {{ y = Loop<body = {body}>(n, go, x) }}", n=trips, go=True
    )
    assert ((["d"], "Det", "y") in slow(model)) == expected


def test_a_scans_body_gets_slices(make_model):
    body = "b (float[32, 32] v) => (float d) { d = Det(v) }"
    model = make_model(f"({SQUARES} x) => (float[64] y) {{ y = Scan<body = {body}, num_scan_inputs = 1>(x) }}")
    (node,) = tindra.inspect(model).slow_nodes
    assert (node.within, node.operands, node.operations) == ("y", "float32 [32, 32]", 64 * (32 * 32 + 1))


def test_nodes_after_a_size_that_data_decides(make_model):
    model = make_model(
        f"""({SQUARES} x, bool[64] keep) => (float[?] y) {{
          where = NonZero(keep)  rows = Squeeze(where, zero)  kept = Gather(x, rows)  y = Det(kept)
        }}""",
        zero=[0],
    )
    assert slow(model) == [(["y"], "Det", None)]


def test_nodes_after_a_rank_that_only_the_sizes_decide(make_model):
    model = make_model(
        """(float[64, 32, 32, n] x) => (float[64] y) {
          last = Shape<start = 3>(x)  is_one = Equal(last, one)
          flat = If<then_branch = a () => (float[] p) { p = Squeeze(x, three) },
                    else_branch = b () => (float[] q) { q = Identity(x) }>(is_one)
          square = MatMul(flat, flat)  y = Det(square)
        }""",
        one=[1],
        three=[3],
    )
    assert slow(model, dim={"n": 1}) == [(["y"], "Det", None)]
    assert tindra.check(model, dim={"n": 1}).slow_nodes_caveat is None


def test_what_cannot_be_judged_is_said(make_model, endless_model):
    report = tindra.check(make_model("(float[] x) => (float[] y) { y = MatMul(x, x) }"))
    assert report.slow_nodes == [] and "1 of the layers could not be judged" in report.slow_nodes_caveat
    assert tindra.check(make_model("(float[2] x) => (float[2] y) { y = Frobnicate(x) }")).slow_nodes is None
    assert tindra.check(endless_model).slow_nodes == []
