"""What `tindra.optimize` makes of real exports, judged by onnx.checker and onnxruntime."""

from collections import Counter

import onnx
import onnxruntime
import pytest
import torch

import tindra
from catalog import TOLERANCE, read_tensors, relative_error


def optimized_operators(model, output):
    report = tindra.optimize(model, output)
    assert report.compared and not report.not_compared
    onnx.checker.check_model(output, full_check=True)
    return Counter(node.op_type for node in onnx.load(output).graph.node)


@pytest.mark.parametrize(
    ("name", "most_nodes", "cases"),
    [("swinir", 4000, 2), ("conv_bn", 1, 1), ("zoo_inception_v2", 164, 1), ("zoo_densenet121", 367, 1)],
)
def test_workloads_shrink_and_stay_right(workload, tmp_path, name, most_nodes, cases):
    folder = workload(name)
    assert optimized_operators(folder / "model.onnx", tmp_path / "out.onnx").total() <= most_nodes
    session = onnxruntime.InferenceSession(tmp_path / "out.onnx")
    for case in (folder / f"test_data_set_{index}" for index in range(cases)):
        expected = read_tensors(case, "output")
        outputs = session.run(list(expected), read_tensors(case, "input"))
        assert max(map(relative_error, outputs, expected.values())) <= TOLERANCE


class SpelledOut(torch.nn.Module):
    """Norms and activations in the arithmetic that language models commonly write them in."""

    def __init__(self):
        super().__init__()
        self.gain, self.scale, self.shift = (torch.nn.Parameter(torch.rand(8) + 0.5) for _ in range(3))

    def forward(self, x):
        x = self.gain * (x * torch.rsqrt(x.to(torch.float32).pow(2).mean(-1, keepdim=True) + 1e-6))
        x = 0.5 * x * (1.0 + torch.tanh((2.0 / torch.pi) ** 0.5 * (x + 0.044715 * torch.pow(x, 3.0))))
        x = 0.5 * x * (1.0 + torch.tanh(x * 0.7978845608 * (1.0 + 0.044715 * x * x)))
        x = x * 0.5 * (1.0 + torch.erf(x / 2**0.5))
        mean = x.mean(-1, keepdim=True)
        x = self.scale * ((x - mean) / torch.sqrt((x - mean).pow(2).mean(-1, keepdim=True) + 1e-12)) + self.shift
        return x * torch.nn.functional.relu6(x + 3) / 6


@pytest.mark.parametrize("dynamo", [False, True])
def test_both_exporters_spellings_are_recognised(tmp_path, dynamo):
    path = tmp_path / "model.onnx"
    torch.onnx.export(SpelledOut().eval(), (torch.randn(2, 5, 8),), path, opset_version=20, dynamo=dynamo)
    onnx.save(onnx.version_converter.convert_version(onnx.load(path), 23), path)
    expected = {"RMSNormalization": 1, "Gelu": 3, "LayerNormalization": 1, "HardSwish": 1}
    assert optimized_operators(path, path) == expected
