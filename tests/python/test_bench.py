"""`tindra bench` and tindra.bench. Nothing here depends on how long a run takes: tests/cpp/bench has the statistics."""

import json
import os
import signal
import threading

import numpy as np
import pytest

import tindra
from tindra import errors

QUICK = ("--time-limit", "0.02")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def dense(make_model):
    graph = "(float[batch, 8] x) => (float[batch, 4] y) { product = MatMul(x, weights)  y = Softmax(product) }"
    return make_model(graph, weights=np.linspace(0, 1, 32, dtype=np.float32).reshape(8, 4))


@pytest.fixture
def fixed(make_model):
    return make_model("(float[5, 8] other) => (float[5, 8] y) { y = Relu(other) }")


def test_figures_agree_with_one_another(cli_json, dense):
    report = cli_json("bench", dense, "--dim", "batch=3", *QUICK)
    (result,) = report["results"]
    assert result["inputs"] == [{"name": "x", "type": "float32", "shape": [3, 8]}]
    assert 0 < result["min_seconds"] <= result["median_seconds"] <= result["p90_seconds"] <= result["p99_seconds"]
    assert 0 < result["load_seconds"] < result["first_result_seconds"] and result["bind_seconds"] > 0
    assert result["runs_per_second"] == pytest.approx(1 / result["median_seconds"])
    assert result["samples_per_second"] == pytest.approx(3 * result["runs_per_second"])
    assert result["speedup"] is None and result["profile"] is None
    assert report["versions"]["tindra"] == tindra.__version__
    assert 1 <= report["machine"]["cores"] <= os.cpu_count() and os.uname().release in report["machine"]["system"]


def test_text(cli, dense):
    result = cli("bench", dense, dense, "--profile", *QUICK)
    for part in ["median", "p99", "samples/s", "first result", "new shape", "peak memory", "GFLOP/s", "the speed of"]:
        assert part in result.stdout
    assert "note: input 'x': float32 [1, 8]" in result.stderr


def test_sweeps(cli_json, dense):
    results = cli_json("bench", "--threads", "1,2", "--batch", "1,6", dense, *QUICK)["results"]
    assert [(r["threads"], r["batch"]) for r in results] == [(1, 1), (1, 6), (2, 1), (2, 6)]
    assert results[1]["inputs"][0]["shape"] == [6, 8]


def test_models_share_inputs_that_suit_all(cli_json, dense, fixed):
    first, second = cli_json("bench", dense, fixed, *QUICK)["results"]
    assert first["inputs"][0]["shape"] == second["inputs"][0]["shape"] == [5, 8]
    assert first["speedup"] is None and second["speedup"]["ratio"] > 0


def test_models_that_cannot_share_inputs_get_a_warning(dense, make_model):
    with pytest.warns(UserWarning, match="the models take different inputs"):
        report = tindra.bench(dense, make_model("(int64[2] x) => (int64[2] y) { y = Neg(x) }"), time_limit=0)
    assert [result.inputs[0].type for result in report.results] == ["float32", "int64"]


def test_one_round_names_no_winner(dense, fixed):
    with pytest.warns(UserWarning, match="too few runs for a confidence interval"):
        report = tindra.bench(dense, fixed, time_limit=0)
    assert (report.results[1].speedup.verdict, report.results[1].speedup.interval) == ("undecided", None)
    assert "Undecided: " in str(report) and "tie" not in str(report)
    assert [result.fastest for result in report.results] == [None, None]


def test_profile_and_trace(cli_json, dense, tmp_path):
    report = cli_json("bench", dense, "--dim", "batch=10", "--trace", tmp_path / "trace.json", *QUICK)
    profile = report["results"][0]["profile"]
    assert {entry["operator"] for entry in profile["operators"]} >= {"MatMul", "Softmax"}
    (product,) = (step for step in profile["steps"] if step["operator"] == "MatMul")
    assert product["nominal_flops"] == 2 * 10 * 8 * 4 and product["output_shape"] == [10, 4] and product["tasks"] >= 1
    assert sum(step["share"] for step in profile["steps"]) == pytest.approx(1)
    assert profile["ceilings"]["flops_per_second"] > 0 and profile["runs"] >= 3
    events = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in events] == [step["kernel"] for step in profile["steps"]]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


def test_simulated_cores(cli, cli_json, make_model):
    graph = "(float[batch, 512] x) => (float[batch, 512] y) { y = MatMul(x, weights) }"
    model = make_model(graph, weights=np.ones((512, 512), np.float32))
    report = cli_json("bench", model, "--batch", "1,600", "--threads", "1,2", "--simulate", "4,64", *QUICK)
    assert [simulation["batch"] for simulation in report["simulations"]] == [1, 600]
    simulation = report["simulations"][1]
    assert [machine["cores"] for machine in simulation["machines"]] == [4, 64]
    for machine in simulation["machines"]:
        assert machine["speedup"] == pytest.approx(simulation["one_core_seconds"] / machine["simulated_seconds"])
        assert 0 < machine["speedup"] <= machine["cores"] and machine["serial_seconds"] < machine["simulated_seconds"]
        (step,) = machine["steps"]
        assert step["operator"] == "MatMul" and step["tasks"] >= machine["cores"]
        assert step["serial_seconds"] < step["simulated_seconds"] < step["one_core_seconds"]
    assert "The steps that lose the most time on 16 cores" in cli("bench", model, "--simulate", "16,8", *QUICK).stdout
    assert tindra.bench(model, simulate=8, time_limit=0).simulations[0].machines[0].cores == 8
    assert tindra.bench(model, time_limit=0).simulations == []
    with pytest.raises(errors.InvalidArgumentError, match="1 to 256 cores can be simulated, not 300"):
        tindra.bench(model, simulate=300)


def test_wrong_calls(cli_error, dense, fixed, tmp_path):
    assert "the batch cannot be 2, as no input has a dynamic batch axis" in cli_error("bench", fixed, "--batch", "2")
    assert "--batch: expected a whole number from 1" in cli_error("bench", dense, "--batch", "0")
    assert "--time-limit: expected a number of 0 or more" in cli_error("bench", dense, "--time-limit", "nan")
    assert "absent.onnx" in cli_error("bench", dense, tmp_path / "absent.onnx")
    assert "cannot write" in cli_error("bench", dense, "--trace", tmp_path / "absent/trace.json")


def test_python_takes_bytes_arrays_files_and_options(dense, tmp_path):
    options = tindra.SessionOptions(backend="reference", intra_op_num_threads=1)
    report = tindra.bench(
        dense.read_bytes(), inputs={"x": np.ones((2, 8))}, options=options, profile=True, time_limit=0
    )
    (result,) = report.results
    assert (result.model, result.threads, result.batch) == ("<bytes>", 1, 2)
    assert {step.backend for step in result.profile.steps} == {"reference"}
    assert report.notes == ["input 'x': converted from float64 to float32"]

    np.save(tmp_path / "x.npy", np.ones((7, 8), np.float32))
    for arguments in [{"inputs": tmp_path / "x.npy"}, {"shape": (7, 8)}, {"dim": {"batch": 7}}, {"batch": 7}]:
        assert tindra.bench(dense, time_limit=0, **arguments).results[0].batch == 7
    with pytest.raises(errors.InvalidArgumentError, match="time limit"):
        tindra.bench(dense, time_limit=float("inf"))


@pytest.mark.usefixtures("ctrl_c_interrupts")
def test_python_can_be_interrupted(dense, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        tindra.bench(dense, threads=[1] * 20, trace=tmp_path / "trace.json")
    assert not (tmp_path / "trace.json").exists()
