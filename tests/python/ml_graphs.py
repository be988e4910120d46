"""Models of one node, random trees for them, and the comparison of both back ends with onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import tindra

ML = "ai.onnx.ml"
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Features and thresholds both come from these, so that every test meets its very edge.
EDGES = np.float32([-np.inf, -3e38, -2, -1, -1e-45, -0.0, 0, 1e-45, 0.1, 1, np.nextafter(np.float32(1), 2), 2, np.inf])


def port_type(value):
    if isinstance(value, dict):
        key, item = (np.array(next(iter(part))) for part in (value, value.values()))
        kinds = {"U": 8, "i": 7, "f": 1}
        return helper.make_map_type_proto(
            kinds[key.dtype.kind], helper.make_tensor_type_proto(kinds[item.dtype.kind], [])
        )
    shape = ["rows", *value.shape[1:]] if value.ndim > 1 else value.shape
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def one_node(op, inputs, *, version=3, domain=ML, **attributes):
    """The model, which imports only the operator's own domain, and its feed."""
    feed = {f"x{i}": value for i, value in enumerate(inputs)}
    outputs = ["label", "scores"] if op.endswith("Classifier") else ["y"]
    attributes = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
    graph = helper.make_graph(
        [helper.make_node(op, list(feed), outputs, domain=domain, **attributes)],
        "one",
        [helper.make_value_info(name, port_type(value)) for name, value in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    opsets = [helper.make_opsetid(domain, 1 if domain == "com.microsoft" else version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def run(model, feed, **options):
    return tindra.InferenceSession(model.SerializeToString(), tindra.SessionOptions(**options)).run(None, feed)


def assert_same(actual, expected, tolerance=2e-5):
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, tolerance)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected) and {type(v) for v in actual.values()} == {float}
        np.testing.assert_allclose(list(actual.values()), list(expected.values()), tolerance, tolerance)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_gives(expected, model, feed, tolerance=2e-5):
    for backend in ("cpu", "reference"):
        assert_same(run(model, feed, backend=backend), expected, tolerance)


def assert_like_onnxruntime(op, inputs, tolerance=2e-5, **attributes):
    model, feed = one_node(op, inputs, **attributes)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    assert_gives(expected, model, feed, tolerance)


def edge_rows(random, rows, features, dtype=np.float32):
    return random.choice(np.append(EDGES, np.float32(np.nan)), (rows, features)).astype(dtype)


def random_trees(random, kind, *, splits, features, votes, modes=MODES):
    """The attributes of a tree with each number of `splits`. `votes(tree)` gives a leaf's targets and weights."""
    nodes, leaves = [], []
    for tree, count in enumerate(splits):
        children, tips = {}, [0]
        for step in range(count):
            children[tips.pop(random.integers(len(tips)))] = pair = (2 * step + 1, 2 * step + 2)
            tips += pair
        for node in [0, *random.permutation(2 * count) + 1]:
            mode = str(random.choice(modes)) if node in children else "LEAF"
            test = (random.integers(features), float(random.choice(EDGES)), mode, random.integers(2))
            nodes.append((tree, node, *test, *children.get(node, (0, 0))))
        leaves += [(tree, node, target, weight) for node in tips for target, weight in votes(tree)]
    node_names = ["treeids", "nodeids", "featureids", "values", "modes", "missing_value_tracks_true"]
    node_names += ["truenodeids", "falsenodeids"]
    names = [f"nodes_{name}" for name in node_names] + [f"{kind}_{n}" for n in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, map(list, [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]), strict=True))


def stump(kind, ids, weights, **changes):
    """Sends 0 to the first half of the weights, and 1 to the second."""
    half = len(ids) // 2
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{kind}_treeids": [0] * len(ids),
        f"{kind}_nodeids": [1] * half + [2] * half,
        f"{kind}_ids": ids,
        f"{kind}_weights": weights,
    } | changes
