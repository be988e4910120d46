#!/usr/bin/env python3
"""Write the workloads in the ONNX test-data layout: DIR/NAME/{model.onnx,test_data_set_K/*.pb}.

Needs torch, torchvision, onnx, onnxscript and onnxruntime. All 18 take 2.3 GB and a few minutes.

Weights are seeded random numbers scaled so that the input still decides the output. Expected
outputs come from PyTorch in float64, or for the zoo_* graphs from onnxruntime, unoptimised.
"""

import argparse
import copy
import shutil
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torchvision import models

from catalog import NAMES, Array
from networks import Digits, SuperResolution, SwinRestorer, TextEncoder

Inputs = dict[str, Tensor]


def write_case(folder: Path, index: int, inputs: dict[str, Array], outputs: dict[str, Array]) -> None:
    case = folder / f"test_data_set_{index}"
    case.mkdir(parents=True, exist_ok=True)
    for kind, tensors in (("input", inputs), ("output", outputs)):
        for i, (name, value) in enumerate(tensors.items()):
            onnx.save_tensor(numpy_helper.from_array(value, name), case / f"{kind}_{i}.pb")


def as_if_trained(net: nn.Module, sample: Inputs) -> nn.Module:
    """Default weights leave norms as identities, heads at zero and deep layers with no effect."""
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.3, 0.7)
            nn.init.normal_(layer.bias, 0.3, 0.2)
        elif isinstance(layer, nn.LayerNorm):
            nn.init.uniform_(layer.weight, 0.7, 1.3)
            nn.init.normal_(layer.bias, 0, 0.1)
        elif isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if isinstance(layer, nn.Conv2d) else "linear")
            if layer.bias is not None:
                nn.init.normal_(layer.bias, 0, 0.05)
    if any(isinstance(layer, nn.BatchNorm2d) for layer in net.modules()):
        net.train()(*(torch.randn(8, *x.shape[1:]) for x in sample.values()))
    return net.eval()


def images(*shapes: tuple[int, ...]) -> Callable[[], list[Inputs]]:
    return lambda: [{"input": torch.randn(shape)} for shape in shapes]


def sentences(*shapes: tuple[int, int]) -> Callable[[], list[Inputs]]:
    return lambda: [
        {"ids": torch.randint(30522, (n, t)), "mask": (torch.arange(t) < t - 3 * torch.arange(n)[:, None]).long()}
        for n, t in shapes
    ]


@dataclass(frozen=True)
class Export:
    """A workload that is a PyTorch module."""

    network: Callable[[], nn.Module]
    cases: Callable[[], list[Inputs]]
    opset: int
    options: Mapping[str, object] = field(default_factory=dict)
    outputs: Sequence[str] = ("output",)

    def build(self) -> tuple[nn.Module, list[Inputs]]:
        """The same module and inputs every time. The order of the random draws is part of the workload."""
        torch.manual_seed(0)
        net, cases = self.network(), self.cases()
        with torch.no_grad():
            return as_if_trained(net, cases[0]), cases

    def write(self, folder: Path) -> None:
        net, cases = self.build()
        torch.onnx.export(
            net,
            tuple(cases[0].values()),
            folder / "model.onnx",
            opset_version=self.opset,
            input_names=list(cases[0]),
            output_names=list(self.outputs),
            **{"dynamo": False, **self.options},
        )
        exact = copy.deepcopy(net).double()
        for i, case in enumerate(cases):
            result = exact(*(x.double() if x.is_floating_point() else x for x in case.values()))
            results = result if len(self.outputs) > 1 else [result]
            expected = {k: y.float().numpy() for k, y in zip(self.outputs, results, strict=True)}
            write_case(folder, i, {k: x.numpy() for k, x in case.items()}, expected)


def run_plainly(model: onnx.ModelProto, inputs: dict[str, Array]) -> dict[str, Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return {o.name: y for o, y in zip(session.get_outputs(), session.run(None, inputs), strict=True)}


def calibrate_batch_norms(model: onnx.ModelProto, inputs: dict[str, Array]) -> None:
    """Store the statistics that one image really has at each batch norm."""
    probe = copy.deepcopy(model)
    norms = [n for n in probe.graph.node if n.op_type == "BatchNormalization"]
    statistics = {n.input[0]: n.input[3:] for n in norms}
    for node in norms:
        node.CopyFrom(onnx.helper.make_node("InstanceNormalization", node.input[:3], node.output))
    probe.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in statistics)
    seen, stored = run_plainly(probe, inputs), {t.name: t for t in model.graph.initializer}
    for name, (mean, variance) in statistics.items():
        stored[mean].CopyFrom(numpy_helper.from_array(seen[name].mean((0, 2, 3)), mean))
        stored[variance].CopyFrom(numpy_helper.from_array(seen[name].var((0, 2, 3)) + 0.01, variance))


def write_zoo(folder: Path, name: str) -> None:
    """The onnx package ships the opset 9 model zoo's graphs with constant weights: draw new ones."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, rng = model.graph, np.random.default_rng(0)
    stored = {t.name: t for t in graph.initializer}
    image = next(i.name for i in graph.input if i.name not in stored)
    readers = {value: (node.op_type, i) for node in graph.node for i, value in enumerate(node.input)}
    after_unsqueeze = {n.input[0]: readers[n.output[0]][0] for n in graph.node if n.op_type == "Unsqueeze"}
    for node in [n for n in graph.node if n.op_type == "ConstantOfShape"]:
        shape = numpy_helper.to_array(stored[node.input[0]])
        op, slot = readers[node.output[0]]
        if len(shape) > 1:
            fan_in = np.prod(shape[1:]) if op == "Conv" else shape[-1]
            weights = rng.normal(0, ((2 if op == "Conv" else 1) / fan_in) ** 0.5, shape)
        elif (op, slot) == ("BatchNormalization", 1):
            weights = rng.uniform(0.1, 0.3, shape)
        elif op == "Unsqueeze":
            weights = rng.uniform(0.3, 1.0, shape) * (1 if after_unsqueeze[node.output[0]] == "Mul" else 0.1)
        else:
            weights = rng.normal(0, 0.05, shape)
        graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), node.output[0]))
        graph.input.append(onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, shape.tolist()))
        graph.node.remove(node)
    calibrate_batch_norms(model, {image: rng.standard_normal(PHOTO, np.float32)})
    inputs = {image: rng.standard_normal(PHOTO, np.float32)}
    write_case(folder, 0, inputs, run_plainly(model, inputs))
    onnx.save(model, folder / "model.onnx")


def stem() -> nn.Module:
    resnet = models.resnet18()
    return nn.Sequential(resnet.conv1, resnet.bn1)


BATCH = {"dynamic_axes": {"input": {0: "batch"}, "output": {0: "batch"}}}
SIZE = {"dynamic_axes": {"input": {2: "h", 3: "w"}, "output": {2: "out_h", 3: "out_w"}}}
TOKENS = {"dynamic_axes": {name: {0: "batch", 1: "tokens"} for name in ("ids", "mask", "output")}}
KEEP_BATCH_NORM = {"do_constant_folding": False}
PHOTO = (1, 3, 224, 224)

EXPORTS = {
    "mnist": Export(Digits, images((3, 1, 28, 28)), 9),
    "conv_bn": Export(stem, images((1, 3, 256, 256)), 11, KEEP_BATCH_NORM),
    "resnet18": Export(models.resnet18, images((1, 3, 256, 256)), 11, KEEP_BATCH_NORM),
    "resnet50": Export(models.resnet50, images((2, 3, 224, 224), PHOTO), 17, BATCH),
    "superres": Export(SuperResolution, images((1, 1, 224, 224), (64, 1, 224, 224)), 10, BATCH),
    "swinir": Export(SwinRestorer, images((1, 3, 64, 64), (1, 3, 37, 50)), 12, SIZE),
    "vgg16": Export(models.vgg16, images(PHOTO), 13),
    "mobilenet_v2": Export(models.mobilenet_v2, images(PHOTO), 13),
    "vit_b16": Export(models.vit_b_16, images(PHOTO), 18, {"dynamo": True}),
    "minilm": Export(TextEncoder, sentences((1, 128), (8, 40)), 14, TOKENS),
}


def write(root: Path, name: str, exports: Mapping[str, Export] = EXPORTS) -> None:
    """A workload appears whole or not at all, so that an interrupted run is never mistaken for a finished one."""
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root, prefix=".") as scratch:
        folder = Path(scratch) / name
        folder.mkdir()
        if name in exports:
            exports[name].write(folder)
        else:
            write_zoo(folder, name.removeprefix("zoo_"))
        shutil.rmtree(root / name, ignore_errors=True)
        folder.rename(root / name)


def main(description: str, names: Sequence[str], exports: Mapping[str, Export]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(names)}")
    parser.add_argument("--missing", action="store_true", help="keep the workloads that DIR already has")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in names]:
        parser.error(f"no workload is named {unknown[0]}; choose from {', '.join(names)}")
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)
    for name in args.names or names:
        if not (args.missing and (args.folder / name / "model.onnx").exists()):
            write(args.folder, name, exports)
            print("wrote", name, flush=True)


if __name__ == "__main__":
    main(__doc__, NAMES, EXPORTS)
