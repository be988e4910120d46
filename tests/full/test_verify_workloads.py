"""Faults planted in real networks are located, and sound ones raise no alarm."""

import random

import onnx
import pytest
from onnx import numpy_helper

import tindra
from catalog import NAMES

# Small inputs keep the float64 runs short. Each still reaches every kernel of its model.
SHAPES = {"swinir": (1, 3, 13, 20), "minilm": (2, 24), "resnet50": (1, 3, 224, 224)}


def scale_weight(model, choose):
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    node = choose([n for n in model.graph.node if n.op_type in ("Conv", "MatMul", "Gemm") and n.input[1] in stored])
    weight = stored[node.input[1]]
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 1.02, weight.name))
    return node


def change_axis(model, choose):
    node = choose([n for n in model.graph.node if n.op_type == "Softmax"])
    node.attribute[0].i = 2
    return node


def change_epsilon(model, choose):
    if norms := [n for n in model.graph.node if n.op_type == "BatchNormalization"]:
        node = choose(norms)
        next(each for each in node.attribute if each.name == "epsilon").f = 1e-2
        return node
    # A layer norm that is spelled out adds its epsilon just before the root.
    variances = {n.input[0] for n in model.graph.node if n.op_type == "Sqrt" and "norm" in n.name.lower()}
    node = choose([n for n in model.graph.node if n.op_type == "Add" and n.output[0] in variances])
    node.input[1] = "wrong_epsilon"
    model.graph.initializer.append(onnx.helper.make_tensor("wrong_epsilon", onnx.TensorProto.FLOAT, [], [1e-2]))
    return node


FAULTS = [
    (name, plant, seed)
    for name in ("resnet18", "minilm", "swinir")
    for seed, plant in enumerate([scale_weight, scale_weight, scale_weight, change_epsilon, change_axis])
    if (name, plant) != ("resnet18", change_axis)
]


@pytest.mark.parametrize(("name", "plant", "seed"), FAULTS)
def test_a_planted_fault_is_located(workload, name, plant, seed):
    sound = workload(name) / "model.onnx"
    faulty = onnx.load(sound)
    node = plant(faulty, random.Random(seed).choice)
    result = tindra.verify(faulty, against=sound, shape=SHAPES.get(name))
    assert result.verdict == "failed", result
    assert node.name in result.first_divergence.nodes, result


@pytest.mark.parametrize("name", NAMES)
def test_a_clean_workload_raises_no_alarm(workload, name):
    result = tindra.verify(workload(name) / "model.onnx", shape=SHAPES.get(name))
    assert result.passed and not result.warnings, result


@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_stored_outputs_pass(workload, name):
    result = tindra.verify(workload(name) / "model.onnx", expect=workload(name))
    assert result.passed, result
    assert len(result.cases) == len(list(workload(name).glob("test_data_set_*")))
