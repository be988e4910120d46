"""The operators of ai.onnx.ml other than trees, and those of other domains that scikit-learn's pipelines use."""

import numpy as np
import onnx.parser
import pytest
from ml_graphs import assert_gives, assert_like_onnxruntime, one_node, run

import tindra
from tindra.errors import Error

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(37, 5)).astype(np.float32)
WHOLE = RANDOM.integers(-2, 4, (37, 5))
WORDS = np.array([["b", "a", "é"], ["", "c", "a"]], object)
TEXTS = np.array(["The  quick brown-fox, a é café", "", "x", "one;two three;;four"], object)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MICROSOFT = {"domain": "com.microsoft"}


def floats(count, scale=1.0):
    return [float(value) for value in scale * RANDOM.normal(size=count)]


def tokens(**settings):
    return {"mark": 0, "mincharnum": 1, "pad_value": "#", **MICROSOFT, **settings}


CASES = [
    *(("ArrayFeatureExtractor", [x, np.int64([[2], [0]])], {}) for x in (X, X[0], WORDS, WHOLE.reshape(1, 37, 5))),
    ("Binarizer", [X], {"threshold": 0.5}),
    ("Scaler", [X], {"offset": floats(5), "scale": floats(5)}),
    *(("Scaler", [x], {"offset": [1.0], "scale": [0.5]}) for x in (X, X[0], WHOLE, X.astype(float))),
    *(("Normalizer", [x], {"norm": norm}) for norm in ("MAX", "L1", "L2") for x in (X, WHOLE, 0 * X[0])),
    ("Imputer", [np.where(X > 0, X, np.nan)], {"imputed_value_floats": floats(5), "replaced_value_float": np.nan}),
    ("Imputer", [WHOLE.astype(np.float32)], {"imputed_value_floats": [0.5], "replaced_value_float": 1.0}),
    ("Imputer", [WHOLE + 2**60], {"imputed_value_int64s": [1, 2, 3, 4, 5], "replaced_value_int64": 2**60}),
    ("FeatureVectorizer", [X, X[:, :2].copy(), X], {"inputdimensions": [5, 4, 3]}),
    ("FeatureVectorizer", [WHOLE[0]], {"inputdimensions": [5]}),
    ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "b", "é"]}),
    *(("OneHotEncoder", [x], {"cats_int64s": [1, 0, -1, 1]}) for x in (WHOLE, X)),
    *(("CategoryMapper", [x], {"cats_strings": ["a", "b"], "cats_int64s": [3, 1]}) for x in (WORDS, WHOLE)),
    *(("LabelEncoder", [x], {"classes_strings": ["a", "b"], "version": 1}) for x in (WORDS, WHOLE)),
    ("LabelEncoder", [WORDS], {"keys_strings": ["a", "é", "a"], "values_floats": [1.5, 2, 3]}),
    ("LabelEncoder", [WHOLE], {"keys_int64s": [1, 2], "values_strings": ["x", "y"], "default_string": "?"}),
    (
        "LabelEncoder",
        [np.float32([np.nan, -0.0, 2])],
        {"keys_floats": [0, np.nan], "values_int64s": [5, 6], "version": 4},
    ),
    (
        "LabelEncoder",
        [WHOLE.astype(float)],
        {"keys_tensor": np.float64([1, 2]), "values_tensor": np.float64([0.1, 0.2]), "version": 4},
    ),
    ("ZipMap", [X], {"classlabels_int64s": [9, 2, 7, 2, -1]}),
    ("ZipMap", [X[0]], {"classlabels_strings": ["b", "a", "é", "", "B"]}),
    ("DictVectorizer", [{"b": 1.5, "z": 2.0, "a": 3.0}], {"string_vocabulary": ["a", "c", "b"]}),
    ("DictVectorizer", [{7: 0.5, 1: 2.0}], {"int64_vocabulary": [1, 2, 7]}),
    *(
        ("CastMap", [{3: 1.5, 1: -2.0, 9: 4.0}], {"cast_to": to, "map_form": form, "max_map": 4})
        for to in ("TO_FLOAT", "TO_INT64", "TO_STRING")
        for form in ("DENSE", "SPARSE")
    ),
    *(
        (
            "LinearRegressor",
            [X],
            {"coefficients": floats(5 * n), "intercepts": floats(n), "targets": n, "post_transform": t},
        )
        for n in (1, 3)
        for t in TRANSFORMS
    ),
    ("LinearRegressor", [X[0]], {"coefficients": floats(5)}),
    *(
        (
            "LinearClassifier",
            [x],
            {"coefficients": floats(5 * n), "intercepts": floats(n), "post_transform": t} | labels,
        )
        for x, n, labels in [
            (X, 1, {"classlabels_ints": [4, 2]}),
            (X.astype(float), 2, {"classlabels_ints": [4, 2]}),
            (WHOLE, 3, {"classlabels_strings": ["c", "a", "b"]}),
        ]
        for t in TRANSFORMS
    ),
    ("LinearRegressor", [X], {"coefficients": floats(5, 0.03), "intercepts": [0.75], "post_transform": "PROBIT"}),
    ("SVMRegressor", [X], {"coefficients": floats(5), "rho": [0.5], "kernel_params": [0.0, 0.0, 0.0]}),
    (
        "SVMClassifier",
        [X],
        {"coefficients": floats(15), "rho": [0.5], "classlabels_ints": [3, 2, 1], "kernel_params": [0.0, 0.0, 0.0]},
    ),
    *(("CDist", [x[:19], x], {"metric": m} | MICROSOFT) for m in ("sqeuclidean",) for x in (X, X.astype(float))),
    ("CDist", [X + 9, X], {"metric": "euclidean"} | MICROSOFT),
    *(
        ("MurmurHash3", [x], {"positive": positive, "seed": 42} | MICROSOFT)
        for x in (TEXTS, WHOLE, WHOLE.astype(np.int32), X)
        for positive in (0, 1)
    ),
    ("Tokenizer", [TEXTS], tokens(tokenexp="[a-zA-Z0-9_]+")),
    ("Tokenizer", [TEXTS.reshape(2, 2)], tokens(tokenexp=r"f|fo|\pL*", mincharnum=2, mark=1)),
    ("Tokenizer", [TEXTS], tokens(separators=[" ", ";+", "[,-]"], mincharnum=2)),
    ("Tokenizer", [TEXTS], tokens(separators=[""], mark=1)),
    ("Tokenizer", [TEXTS], tokens(tokenexp=".")),
    ("Tokenizer", [TEXTS], tokens(tokenexp="[0-9]+", mark=1)),
    *(
        (
            "StringNormalizer",
            [np.array(["ÉtÉ Σ", "À"], object)],
            {"domain": "", "version": 10, "locale": "C.UTF-8"} | rest,
        )
        for rest in ({"case_change_action": "LOWER"}, {"case_change_action": "UPPER", "stopwords": ["à"]})
    ),
    *(
        ("RegexFullMatch", [TEXTS], {"pattern": pattern, "domain": "", "version": 20})
        for pattern in ("", "x|xy", r"(?i)THE.*\p{Ll}", r"(\w+[; ]*)+")
    ),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_operator(op, inputs, attributes):
    assert_like_onnxruntime(op, inputs, **attributes)


@pytest.mark.parametrize(
    ("op", "entries", "attributes", "expected"),
    [
        ("DictVectorizer", {"b": 4}, {"string_vocabulary": ["a", "b"]}, np.int64([[0, 4]])),
        ("DictVectorizer", {7: "x", 1: "y"}, {"int64_vocabulary": [1, 2, 7]}, np.array([["y", "", "x"]], object)),
        ("CastMap", {2: "7.5", 0: "12"}, {}, np.float32([[12, 7.5]])),
        (
            "CastMap",
            {2: "7", 0: "12"},
            {"cast_to": "TO_INT64", "map_form": "SPARSE", "max_map": 2},
            np.int64([[12, 0]]),
        ),
    ],
)
def test_maps_that_onnxruntime_cannot_take_from_python(op, entries, attributes, expected):
    assert_gives([expected], *one_node(op, [entries], **attributes))


def machine(kernel, count, rows):
    return {
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, 3.0],
        "support_vectors": floats(5 * count),
        "coefficients": floats(rows * count, 0.2),
    }


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, one_class):
    assert_like_onnxruntime(
        "SVMRegressor", [X], n_supports=45, rho=[0.1], one_class=one_class, **machine(kernel, 45, 1)
    )


@pytest.mark.parametrize("sizes", [[3, 4], [20, 1, 9, 17]])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_svm_classifier(sizes, transform, has_probabilities):
    pairs = len(sizes) * (len(sizes) - 1) // 2
    settings = machine("RBF", sum(sizes), len(sizes) - 1) | {"rho": floats(pairs, 0.1), "post_transform": transform}
    if has_probabilities:
        settings |= {"prob_a": floats(pairs, 5), "prob_b": floats(pairs)}
    labels = list("dcba")[: len(sizes)]
    assert_like_onnxruntime("SVMClassifier", [X], vectors_per_class=sizes, classlabels_strings=labels, **settings)


def test_distances_are_exact_far_from_the_origin():
    points = np.float32([[10_000, 10_001], [10_003, 10_005]])
    assert_gives([np.float32([[0, 5], [5, 0]])], *one_node("CDist", [points, points], metric="euclidean", **MICROSOFT))


def test_a_scaler_rounds_as_onnxruntime_does():
    offset, scale = np.float32(floats(5, 100)), np.float32(floats(5))
    (scaled,) = run(*one_node("Scaler", [X], offset=offset.tolist(), scale=scale.tolist()))
    np.testing.assert_array_equal(scaled, (X - offset) * scale)


def test_a_regular_expression_never_backtracks():
    texts = np.array(["a" * 2_000_000, "a" * 2_000_000 + "b"], object)
    assert_gives(
        [np.array([False, True])], *one_node("RegexFullMatch", [texts], pattern="(a+)+(a|aa)*b", domain="", version=20)
    )


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "b"], "zeros": 0}, "'é' is not one of its 2 categories"),
        ("OneHotEncoder", [WHOLE], {"cats_strings": ["a"]}, "has keys of type string, and cannot look up int64"),
        ("LabelEncoder", [WHOLE], {"keys_int64s": [1, 2], "values_int64s": [1]}, "it has 2 keys, but 1 values"),
        ("ZipMap", [X], {"classlabels_int64s": [1, 2]}, "scores and of labels must be equal, but are 5 and 2"),
        ("ZipMap", [X], {}, "exactly one of classlabels_strings, classlabels_int64s must have values"),
        ("Scaler", [X], {"offset": [1.0, 2.0], "scale": [1.0]}, "'offset' has 2 values, and must have one, or one for"),
        ("ArrayFeatureExtractor", [X, np.int64([5])], {}, "index 5 is out of range"),
        ("CastMap", [{-1: 1.0}], {"map_form": "SPARSE"}, "the key -1 is negative"),
        ("CastMap", [{1: "one"}], {}, "'one' is not a number"),
        ("DictVectorizer", [X], {"int64_vocabulary": [1]}, "input 0 must be map"),
        ("LinearRegressor", [X], {"coefficients": floats(4)}, "features of the input and of the model must be equal"),
        ("SVMRegressor", [X], {"n_supports": 3, "rho": [0.0]} | machine("RBF", 3, 2), "'coefficients' has 6 values"),
        ("RegexFullMatch", [TEXTS], {"pattern": r"(a)\1", "domain": "", "version": 20}, "not a regular expression"),
    ],
)
def test_errors_name_the_cause(op, inputs, attributes, message, backend):
    with pytest.raises(Error, match=message):
        run(*one_node(op, inputs, **attributes), backend=backend)


def test_verify_allows_for_support_vectors_that_cancel():
    vectors = np.tile(RANDOM.normal(size=(500, 5)), (2, 1)) + 1e-3 * RANDOM.normal(size=(1000, 5))
    settings = {"support_vectors": vectors.ravel().tolist(), "coefficients": [1.0] * 500 + [-1.0] * 500}
    model, feed = one_node("SVMRegressor", [X], n_supports=1000, rho=[0.0], **machine("RBF", 1, 1) | settings)
    assert tindra.verify(model.SerializeToString(), inputs=feed).passed


def test_verify_follows_flex_attention_into_its_subgraph():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "ai.onnx.preview": 1]>
        g (float16[2, 4, 3, 8] q, float16[2, 2, 5, 8] k, float[5] bias) => (float16[2, 4, 3, 8] y) {
          y = ai.onnx.preview.FlexAttention <score_mod = m (float[b, h, l, s] x) => (float[b, h, l, s] z) {
            z = Add(x, bias)
          }> (q, k, k)
        }""")
    assert tindra.verify(model.SerializeToString()).passed
