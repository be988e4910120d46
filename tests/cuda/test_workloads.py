"""The 18 workloads, which bench/make.py writes."""

import json

import pytest

import tindra
from catalog import NAMES, TOLERANCE, default_folder, read_tensors, relative_error

# The stand-ins are slow. `pytest --every-workload` computes the others too.
QUICK = ("mnist", "conv_bn", "zoo_squeezenet", "zoo_shufflenet", "mobilenet_v2")


def plan_of(cli, name, *arguments):
    return json.loads(
        cli("inspect", default_folder() / name / "model.onnx", "--plan", "--json", *arguments, STAND_IN_GPUS=0).stdout
    )


@pytest.mark.parametrize("name", NAMES)
def test_it_is_one_cuda_part(cli, name):
    plan = plan_of(cli, name, "--backend", "cuda")
    assert (
        [part["backend"] for part in plan["partitions"]] == ["cuda"]
        and not plan["left_out"]
        and plan["plan"]["complete"]
    )


def test_resnet18_without_max_pool(cli):
    for backend, expected in ("cpu", ["cpu", "reference", "cpu"]), ("cuda", ["cuda", "cpu", "cuda"]):
        parts = plan_of(cli, "resnet18", "--backend", backend, "--exclude-ops", "MaxPool")["partitions"]
        assert [part["backend"] for part in parts] == expected
        assert (parts[1]["bytes_in"], parts[1]["bytes_out"]) == (4 * 64 * 128 * 128, 4 * 64 * 64 * 64)


@pytest.mark.parametrize(("architecture", "precision"), [(80, "float32"), (90, "float32"), (90, "float16")])
@pytest.mark.parametrize("name", NAMES)
def test_its_kernels_compile_and_its_calls_are_in_order(cli, gpu, name, architecture, precision):
    """With the real NVRTC. The stand-ins check every call and every range, but compute nothing."""
    cases = sorted((default_folder() / name).glob("test_data_set_*"))
    assert cases
    for case in cases:
        result = cli(
            *("run", case.parent / "model.onnx", "-i", case, "--backend", "cuda", "--precision", precision),
            *("--disable", "check-first-result"),
            TINDRA_CUDA_PATH=gpu.search_path("driver", "cublas", "cudnn", real=True),
            STAND_IN_DRY=1,
            STAND_IN_ARCHITECTURE=architecture,
        )
        assert result.returncode == 0, result.stderr


def pytest_generate_tests(metafunc):
    if "computed" in metafunc.fixturenames:
        metafunc.parametrize("computed", NAMES if metafunc.config.getoption("every_workload") else QUICK)


def test_it_gives_its_expected_outputs(computed):
    case = default_folder() / computed / "test_data_set_0"
    expected = read_tensors(case, "output")
    session = tindra.InferenceSession(case.parent / "model.onnx", providers=["CUDAExecutionProvider"])
    assert session.get_providers()[0] == "CUDAExecutionProvider"
    for got, wanted in zip(session.run(list(expected), read_tensors(case, "input")), expected.values(), strict=True):
        assert relative_error(got, wanted) <= TOLERANCE
