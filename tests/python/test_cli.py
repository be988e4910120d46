"""What every command shares: arguments, exit statuses, streams, colour and interruption."""

import os
import pty
import resource
import signal
import subprocess

import numpy as np
import pytest

import tindra


@pytest.fixture
def relu(make_model):
    return make_model("(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }")


def test_version_and_help(cli):
    assert cli("--version").stdout == f"tindra {tindra.__version__}\n"
    overview, of_run = cli("--help"), cli("run", "--help")
    assert (overview.returncode, overview.stderr, of_run.returncode) == (0, "", 0)
    assert "  run " in overview.stdout and "--shape" not in overview.stdout
    assert "--shape [NAME=]SHAPE" in of_run.stdout


def test_help_is_a_command_too(cli):
    assert cli("help").stdout == cli("help", "help").stdout == cli("--help").stdout
    assert cli("help", "bench").stdout == cli("--help", "bench").stdout == cli("bench", "--help").stdout


@pytest.mark.parametrize("command", ["optimize", "quantize", "extract", "compile"])
def test_a_written_model_is_named_by_position_or_with_o(cli, cli_error, make_model, tmp_path, command):
    weights = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    model = make_model("(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=weights)
    flags = ["--time-limit", 0] if command == "quantize" else []
    for call in [[model, "a"], [model, "-o", "b"], ["--output", "c", model]]:
        assert cli(command, *call, *flags, cwd=tmp_path).returncode == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() == (tmp_path / "c").read_bytes()
    assert "OUT is required" in cli_error(command, model)
    assert "OUT is given twice" in cli_error(command, model, "a", "-o", "b", cwd=tmp_path)


@pytest.mark.parametrize("call", [["inspect"], ["check"], ["verify"], ["bench", "--runs", 1]])
def test_o_saves_a_result_and_replaces_only_another(cli, cli_error, relu, tmp_path, call):
    out = tmp_path / "result.json"
    for _ in range(2):
        printed = cli(*call, relu, "-o", out, "--json")
        assert (printed.returncode, out.read_text()) == (0, printed.stdout)
    out.write_text('{\n  "model": "mine"\n}')
    assert "will not replace" in cli_error(*call, relu, "-o", out)
    assert "End the name in .json" in cli_error(*call, relu, "-o", tmp_path / "result.csv")


@pytest.mark.parametrize("call", [["verify"], ["bench", "--runs", 1]])
def test_o_saves_a_page(cli, relu, tmp_path, call):
    assert cli(*call, relu, "-o", tmp_path / "page.html").returncode == 0
    assert (tmp_path / "page.html").read_text().lower().startswith("<!doctype html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no command was given"),
        (["rnu", "model.onnx"], "there is no command 'rnu'. Use one of run"),
        (["help", "rnu"], "there is no command 'rnu'"),
        (["run"], "MODEL is required. See 'tindra run --help'"),
        (["run", ""], "MODEL: the path is empty"),
        (["run", "a.onnx", "b.onnx"], "b.onnx"),
        (["run", "a.onnx", "--fast"], "--fast"),
        (["run", "a.onnx", "--threads"], "--threads"),
        (["run", "a.onnx", "--threads", "-1"], "--threads: expected a whole number from 0 to 256, got '-1'"),
        (["run", "a.onnx", "--threads", "2.5"], "got '2.5'"),
        (["run", "a.onnx", "--threads", "1", "--threads", "2"], "--threads"),
        (["run", "a.onnx", "--seed", "99999999999999999999"], "--seed: expected a whole number"),
        (["run", "a.onnx", "--memory-limit", "lots"], "--memory-limit: expected a size such as"),
        (["run", "a.onnx", "--exclude-ops", "Conv,,Add"], "has an empty item"),
        (["run", "a.onnx", "--shape", "1x-3"], "--shape: expected a shape such as 1x3x64x64"),
        (["run", "a.onnx", "--dim", "batch"], "--dim: expected an axis and its size"),
    ],
)
def test_wrong_call(cli_error, arguments, message):
    assert message in cli_error(*arguments)


def test_options_may_come_before_the_model(cli_json, relu):
    flags = [
        "--shape",
        "2x3",
        "--exclude-ops",
        "Relu,Add",
        "--memory-limit",
        "1.5GiB",
        "--max-batch",
        "1",
        "--dim",
        "n=2",
    ]
    assert cli_json("run", *flags, relu)["outputs"][0]["shape"] == [2, 3]


def test_results_and_notes_have_their_own_streams(cli, relu):
    result = cli("run", relu)
    assert result.stdout.startswith("y  float32 [1, 3]\n") and "note" not in result.stdout
    assert result.stderr == "note: input 'x': float32 [1, 3], random from -1 to 1\n"


@pytest.mark.parametrize(
    ("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_only_on_a_terminal_that_wants_it(cli, relu, environment, coloured):
    controller, terminal = pty.openpty()
    result = cli("run", relu, stdout=terminal, env={"TERM": "xterm"} | environment)
    shown = os.read(controller, 4096)
    os.close(controller)
    os.close(terminal)
    assert b"float32" in shown and (b"\x1b[" in shown) == coloured
    assert "\x1b" not in result.stderr


def test_full_disk_on_standard_output(cli_error, relu):
    with open("/dev/full", "w") as full:
        assert "cannot write to standard output: No space left on device" in cli_error("run", relu, stdout=full)


def test_closed_pipe_fails_quietly(cli):
    reader, writer = os.pipe()
    os.close(reader)
    result = cli("--help", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (2, "")


def test_failed_write_keeps_the_old_file(cli_error, relu, tmp_path):
    out = tmp_path / "out.npy"
    out.write_text("old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "File too large" in cli_error("run", relu, "--dim", "n=1000", "-o", out, preexec_fn=limit_file_size)
    assert out.read_text() == "old" and sorted(tmp_path.iterdir()) == [relu, out]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_leaves_no_partial_file(program, make_model, tmp_path, number):
    model = make_model("() => (uint8[n] y) { y = ConstantOfShape<value = uint8[1] {7}>(size) }", size=[200_000_000])
    folder = tmp_path / "out"
    folder.mkdir()
    command = [program, "run", model, "-o", folder / "y.npy"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        while not any(folder.iterdir()):
            assert process.poll() is None
        process.send_signal(number)
    assert process.returncode == -number
    # On a busy machine the file may have been finished before the signal came.
    left = list(folder.iterdir())
    assert left == [] or (left == [folder / "y.npy"] and np.load(left[0], mmap_mode="r").size == 200_000_000)
