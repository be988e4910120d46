"""Tree ensembles give onnxruntime's answers, on every path through the tuned kernel."""

import numpy as np
import pytest
from ml_graphs import (
    EDGES,
    assert_gives,
    assert_like_onnxruntime,
    edge_rows,
    one_node,
    random_trees,
    run,
    stump,
)

import tindra
from tindra.errors import Error, InvalidModelError

BOTH_WAYS = np.float32([[0], [1]])
SIZES = [0, 1, 7, 31, 32, 33, 64, 100, 700, 3, 600]  # Small trees of one word of leaves and of several, and large ones.
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def regressor(random, targets=1, splits=SIZES, features=5, **settings):
    def votes(tree):
        # onnxruntime forgets the base value of a target that gets no vote, so the first tree votes for all.
        count = random.integers(1, targets + 1) if tree else targets
        chosen = [tree % targets] if tree % 2 else random.permutation(targets)[:count]
        return [(target, float(random.integers(-4, 5)) / 4) for target in chosen]

    return random_trees(random, "target", splits=splits, features=features, votes=votes, **settings) | {
        "n_targets": targets
    }


@pytest.mark.parametrize("rows", [1, 15, 16, 65, 1500])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_test_at_its_edges(rows, dtype):
    random = np.random.default_rng(rows)
    assert_like_onnxruntime("TreeEnsembleRegressor", [edge_rows(random, rows, 5, dtype)], **regressor(random, 3))


@pytest.mark.parametrize("rows", [2, 100])
def test_a_tree_that_reads_few_of_many_features(rows):
    random = np.random.default_rng(0)
    trees = regressor(random, splits=[400, 5], features=300)
    assert_like_onnxruntime("TreeEnsembleRegressor", [edge_rows(random, rows, 300)], **trees)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("targets", "transform"), [(1, "NONE"), (1, "LOGISTIC"), *((4, t) for t in TRANSFORMS[:3])])
def test_aggregates_and_transforms(aggregate, targets, transform):
    random = np.random.default_rng(1)
    trees = regressor(random, targets, [3, 5, 600])
    settings = {"aggregate_function": aggregate, "post_transform": transform, "base_values": [0.5] * targets}
    assert_like_onnxruntime("TreeEnsembleRegressor", [edge_rows(random, 70, 5)], **trees, **settings)


def test_float64_thresholds_tell_apart_what_float32_cannot():
    trees = stump("target", [0, 0], [1.0, 2.0], n_targets=1)
    del trees["nodes_values"]
    trees["nodes_values_as_tensor"] = np.float64([1 + 1e-12, 0, 0])
    rows = np.float64([[1], [1 + 1e-12], [1 + 2e-12]])
    assert_gives([np.float32([[1], [1], [2]])], *one_node("TreeEnsembleRegressor", [rows], **trees))
    rows = np.float32([[1], [np.nextafter(np.float32(1), 2)]])
    assert_gives([np.float32([[1], [2]])], *one_node("TreeEnsembleRegressor", [rows], **trees))


@pytest.mark.parametrize("labels", [{"classlabels_int64s": [7, 3, 5]}, {"classlabels_strings": ["b", "c", "a"]}])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("shape", [(1, 4), (40, 4)])
def test_classifier(labels, transform, shape):
    random = np.random.default_rng(2)
    trees = random_trees(random, "class", splits=[9] * 6, features=4, votes=lambda t: [(t % 3, random.normal())])
    rows = random.integers(-3, 4, shape)
    assert_like_onnxruntime("TreeEnsembleClassifier", [rows], post_transform=transform, **trees, **labels)


@pytest.mark.parametrize("base", [{}, {"base_values": [0.05]}, {"base_values": [0.05, 0.1]}])
@pytest.mark.parametrize(
    ("weights", "transform"),
    [([0.2, 0.7], "NONE"), ([0.2, 0.7], "SOFTMAX"), *(([-0.2, 0.3], t) for t in TRANSFORMS[:3])],
)
def test_two_classes_with_the_weights_of_one(weights, transform, base):
    trees = stump("class", [0, 0], weights, classlabels_int64s=[5, 7], post_transform=transform, **base)
    assert_like_onnxruntime("TreeEnsembleClassifier", [BOTH_WAYS], **trees)


@pytest.mark.parametrize(
    ("ids", "weights", "transform", "labels", "scores"),
    [
        ([0, 0], [0.2, 0.7], "LOGISTIC", [7, 7], [[0.450166, 0.549834], [0.331812, 0.668188]]),
        ([0, 1, 0, 1], [0.8, 0.2, 0.3, 0.7], "NONE", [5, 7], [[0.8, 0.2], [0.3, 0.7]]),
    ],
)
def test_the_label_follows_the_scores_where_onnxruntime_s_does_not(ids, weights, transform, labels, scores):
    trees = stump("class", ids, weights, classlabels_int64s=[5, 7], post_transform=transform)
    assert_gives([np.int64(labels), np.float32(scores)], *one_node("TreeEnsembleClassifier", [BOTH_WAYS], **trees))


@pytest.mark.parametrize("count", [100, 300, 500])
def test_a_tied_forest_gives_the_first_class(count):
    weights = iter([1 / count, 0.0] * (count // 2))
    trees = random_trees(
        np.random.default_rng(), "class", splits=[0] * count, features=1, votes=lambda _: [(0, next(weights))]
    )
    model, feed = one_node("TreeEnsembleClassifier", [BOTH_WAYS], classlabels_int64s=[5, 7], **trees)
    assert_gives([np.int64([5, 5]), np.full((2, 2), 0.5, np.float32)], model, feed)


@pytest.mark.parametrize("nan_is_true", [0, 1])
def test_a_chain_of_categories(nan_is_true):
    members = [3.0, 1.0, 4.0, 1.0, 40.0, -2.0, 0.0]
    count = len(members)
    trees = stump("target", [0, 0], [1.0, 2.0], n_targets=1, target_nodeids=[count + 1, count]) | {
        "nodes_treeids": [0] * (count + 2),
        "nodes_nodeids": list(range(count + 2)),
        "nodes_featureids": [0] * (count + 2),
        "nodes_values": [*members, 0.0, 0.0],
        "nodes_modes": ["BRANCH_EQ"] * count + ["LEAF"] * 2,
        "nodes_truenodeids": [count + 1] * count + [0, 0],
        "nodes_falsenodeids": [*range(1, count + 1), 0, 0],
        "nodes_missing_value_tracks_true": [nan_is_true] * (count + 2),
    }
    rows = np.float32([*np.arange(-3, 42, 0.5), np.nan, np.inf])[:, None]
    expected = np.where(np.isin(rows, members) | (np.isnan(rows) & bool(nan_is_true)), 1, 2).astype(np.float32)
    assert_gives([expected], *one_node("TreeEnsembleRegressor", [rows], **trees))


def numbered_trees(random, dtype, count=60, targets=3):
    """Three trees, whose splits lie in the order of a heap."""
    modes = random.integers(0, 7, count).astype(np.uint8)
    sets = [[*random.choice([0, 1, 2, 40, 100], 3), np.nan] for mode in modes if mode == 6]
    trees = {
        "tree_roots": [0, 1, 2],
        "nodes_modes": modes,
        "nodes_featureids": list(random.integers(0, 4, count)),
        "nodes_splits": random.choice(EDGES[2:-1], count).astype(dtype),
        "nodes_missing_value_tracks_true": list(random.integers(0, 2, count)),
        "membership_values": np.concatenate(sets).astype(dtype),
        "leaf_targetids": list(random.integers(0, targets, count)),
        "leaf_weights": random.normal(size=count).astype(dtype),
        "n_targets": targets,
    }
    for first, side in enumerate(("true", "false"), start=3):
        places = 2 * np.arange(count) + first
        trees |= {f"nodes_{side}leafs": list((places >= count) * 1), f"nodes_{side}nodeids": list(places % count)}
    return trees


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("aggregate", range(4))
def test_tree_ensemble(dtype, aggregate):
    random = np.random.default_rng(3)
    rows = random.choice([-1, 0, 1, 2, 40, 100, np.nan], (200, 4)).astype(dtype)
    trees = numbered_trees(random, dtype) | {"aggregate_function": aggregate, "version": 5}
    assert_like_onnxruntime("TreeEnsemble", [rows], **trees)

    # onnxruntime 1.32 takes each of these two for the other.
    powers = np.exp(run(*one_node("TreeEnsemble", [rows], **trees))[0])
    for transform, total in [(1, powers.sum(1, keepdims=True)), (2, 1 + powers)]:
        assert_gives([powers / total], *one_node("TreeEnsemble", [rows], post_transform=transform, **trees))


def test_a_row_s_result_depends_on_neither_threads_nor_other_rows():
    random = np.random.default_rng(4)
    trees = random_trees(random, "target", splits=SIZES * 8, features=5, votes=lambda _: [(0, random.normal())])
    model, feed = one_node("TreeEnsembleRegressor", [edge_rows(random, 3000, 5)], **trees)
    (whole,) = run(model, feed, intra_op_num_threads=1)
    for threads, rows in [(3, 3000), (3, 1), (2, 15), (1, 100), (2, 0)]:
        np.testing.assert_array_equal(
            run(model, {"x0": feed["x0"][:rows]}, intra_op_num_threads=threads)[0], whole[:rows]
        )
    np.testing.assert_array_equal(run(model, feed, max_batch=7)[0], whole)


def test_splits_may_share_their_branches():
    count = 200
    onward = {"leafs": [0] * (count - 1) + [1], "nodeids": [*range(1, count), 0]}
    trees = {f"nodes_{side}{name}": values for side in ("true", "false") for name, values in onward.items()} | {
        "tree_roots": [0, 5],
        "nodes_modes": np.zeros(count, np.uint8),
        "nodes_featureids": [0] * count,
        "nodes_splits": np.zeros(count, np.float16),
        "leaf_targetids": [0],
        "leaf_weights": np.float16([1.5]),
    }
    model, feed = one_node("TreeEnsemble", [np.ones((20, 1), np.float16)], version=5, **trees)
    assert_gives([np.full((20, 1), 3, np.float16)], model, feed)


def test_an_input_may_declare_no_shape():
    model, _ = one_node("TreeEnsembleRegressor", [BOTH_WAYS], **stump("target", [0, 0], [1.0, 2.0]))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert_gives([BOTH_WAYS + 1], model, {"x0": BOTH_WAYS})
    assert_gives([BOTH_WAYS[1:] + 1], model, {"x0": BOTH_WAYS[1]})


def test_a_tree_may_be_as_deep_as_it_is_large():
    depth = 100_000
    trees = {
        "tree_roots": [0],
        "nodes_modes": np.zeros(depth, np.uint8),
        "nodes_featureids": [0] * depth,
        "nodes_splits": np.arange(depth, dtype=np.float32),
        "nodes_truenodeids": list(range(depth)),
        "nodes_trueleafs": [1] * depth,
        "nodes_falsenodeids": list(range(1, depth + 1)),
        "nodes_falseleafs": [0] * (depth - 1) + [1],
        "leaf_targetids": [0] * (depth + 1),
        "leaf_weights": np.arange(depth + 1, dtype=np.float32),
    }
    rows = np.float32([[0], [77], [depth]])
    assert_gives([rows], *one_node("TreeEnsemble", [rows], version=5, **trees))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "leads back to where it came from"),
        ({"nodes_truenodeids": [0, 0, 0], "nodes_modes": ["BRANCH_EQ", "LEAF", "LEAF"]}, "leads back"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "tree 0 has two nodes 1"),
        ({"nodes_featureids": [-1, 0, 0]}, "'nodes_featureids' has -1"),
        ({"nodes_values": [0.5]}, "'nodes_values' has 1 values, and must have 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "'nodes_modes' has 'BRANCH'"),
        ({"target_ids": [0, 1]}, "'target_ids' has 1, which must be from 0 to 0"),
        ({"target_treeids": [0, 4]}, "tree 4 has no node 2"),
        ({"base_values": [1.0, 2.0]}, "'base_values' has 2 values"),
    ],
)
def test_malformed_trees_are_an_error_at_load(changes, message):
    model, _ = one_node(
        "TreeEnsembleRegressor", [BOTH_WAYS], **stump("target", [0, 0], [1.0, 2.0], n_targets=1, **changes)
    )
    with pytest.raises(InvalidModelError, match=message):
        tindra.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_too_few_features_are_an_error(backend):
    trees = stump("target", [0, 0], [1.0, 2.0], nodes_featureids=[3, 0, 0])
    model, feed = one_node("TreeEnsembleRegressor", [BOTH_WAYS], **trees)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "features"
    with pytest.raises(Error, match="the trees read 4 features, but the input has only 1"):
        run(model, feed, backend=backend)
