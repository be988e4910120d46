"""Exports of scikit-learn, LightGBM and XGBoost give what onnxruntime and the framework give."""

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import xgboost
from skl2onnx.common import data_types
from sklearn import (
    calibration,
    cluster,
    compose,
    datasets,
    decomposition,
    ensemble,
    feature_extraction,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

import tindra
from classical import as_matrix
from classical_models import export

pytestmark = pytest.mark.filterwarnings("ignore")

KNOWN = 300
X, THREE = datasets.make_classification(600, 8, n_informative=5, n_classes=3, random_state=0)
X = X.astype(np.float32)
TWO = THREE % 2 * 5
NAMES = np.array(["dog", "cat", "emu"])[THREE]
AMOUNTS = X[:, 0] * X[:, 1] + X[:, 2]
GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.float32(np.nan), X)
CODES = np.floor(np.abs(X) * 4)


def checked_outputs(model, feed, tolerance=2e-4):
    """Tindra's, once both back ends are seen to agree with onnxruntime, and verify to pass."""
    content = model.SerializeToString()
    peer = onnxruntime.InferenceSession(content)
    expected = peer.run(None, feed)
    for backend in ("reference", "cpu"):
        session = tindra.InferenceSession(content, tindra.SessionOptions(backend=backend))
        assert [port.type for port in session.get_outputs()] == [port.type for port in peer.get_outputs()]
        outputs = session.run(None, feed)
        for ours, theirs in zip(outputs, expected, strict=True):
            if isinstance(theirs, list):
                assert [list(row) for row in ours] == [list(row) for row in theirs]
            if as_matrix(theirs).dtype.kind == "f":
                np.testing.assert_allclose(as_matrix(ours), as_matrix(theirs), tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(ours, theirs, strict=True)
    verdict = tindra.verify(content, inputs=feed)
    assert verdict.passed, verdict
    return outputs


def assert_like_framework(estimator, rows, outputs):
    first = outputs[0]
    expected = estimator.predict(rows) if hasattr(estimator, "predict") else estimator.transform(rows)
    expected = expected.toarray() if hasattr(expected, "toarray") else expected
    if first.dtype.kind == "f":
        np.testing.assert_allclose(first.reshape(expected.shape), expected, 1e-3, 1e-3)
    else:
        assert first.ravel().tolist() == expected.tolist()
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(as_matrix(outputs[1]), estimator.predict_proba(rows), atol=1e-3)


def check(estimator, x, y, fitting=None, **settings):
    estimator.fit(x[:KNOWN], y[:KNOWN], **fitting or {})
    assert_like_framework(estimator, x[KNOWN:], checked_outputs(export(estimator, x, **settings), {"X": x[KNOWN:]}))


def named(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda estimator: " ".join(str(estimator).split())[:60])


@pytest.mark.parametrize("y", [TWO, THREE, NAMES], ids=["two", "three", "names"])
@named(
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(20, min_samples_leaf=3, random_state=0),
        ensemble.ExtraTreesClassifier(20, max_depth=6, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
        ensemble.BaggingClassifier(linear_model.LogisticRegression(), 3, random_state=0),
        ensemble.VotingClassifier(
            [("a", linear_model.LogisticRegression()), ("b", naive_bayes.GaussianNB())],
            voting="soft",
            flatten_transform=False,
        ),
        make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier("log_loss", random_state=0, alpha=0.1),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(probability=True, random_state=0),
        svm.NuSVC(kernel="poly"),
        naive_bayes.BernoulliNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier((8,), max_iter=30, random_state=0),
        calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
        lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
    ]
)
def test_classifier(estimator, y):
    check(estimator, X, y)


@named(
    [
        ensemble.RandomForestRegressor(20, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=20),
        ensemble.AdaBoostRegressor(n_estimators=5, random_state=0),
        ensemble.IsolationForest(n_estimators=5, random_state=0),
        linear_model.Ridge(),
        linear_model.BayesianRidge(),
        svm.SVR(),
        svm.SVR(kernel="sigmoid"),
        svm.OneClassSVM(nu=0.3),
        neighbors.KNeighborsRegressor(),
        cluster.KMeans(3, random_state=0),
        decomposition.PCA(3),
        feature_selection.SelectKBest(feature_selection.f_regression, k=3),
        preprocessing.Binarizer(),
        preprocessing.KBinsDiscretizer(4, encode="onehot-dense"),
        preprocessing.MinMaxScaler(),
        preprocessing.Normalizer(),
        preprocessing.PolynomialFeatures(),
        preprocessing.PowerTransformer(),
        preprocessing.RobustScaler(),
        lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1),
        xgboost.XGBRegressor(n_estimators=20, n_jobs=1),
    ]
)
def test_regressor_or_transformer(estimator):
    check(estimator, X, AMOUNTS, target_opset={"": 18, "ai.onnx.ml": 3})


@pytest.mark.parametrize("y", [THREE % 2, THREE], ids=["two", "three"])
@named(
    [
        lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        xgboost.XGBClassifier(n_estimators=20, n_jobs=1),
        make_pipeline(impute.SimpleImputer(), tree.DecisionTreeClassifier(random_state=0)),
    ]
)
def test_missing_values(estimator, y):
    check(estimator, GAPS, y, maps=False)


def test_two_classes_with_trees_for_each():
    """onnxruntime gets these wrong."""
    estimator = xgboost.XGBClassifier(n_estimators=5, objective="multi:softprob", num_class=2, n_jobs=1)
    model = export(estimator.fit(X, THREE % 2), X)
    labels, scores = tindra.InferenceSession(model.SerializeToString()).run(None, {"X": X})
    np.testing.assert_allclose(scores, estimator.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(labels, estimator.predict_proba(X).argmax(1))


def test_ties_fall_as_in_scikit_learn():
    estimator = ensemble.RandomForestClassifier(30, random_state=0).fit(X[:100], THREE[:100])
    second, first = np.sort(estimator.predict_proba(X))[:, -2:].T
    assert (first == second).sum() > 5
    session = tindra.InferenceSession(export(estimator, X).SerializeToString())
    np.testing.assert_array_equal(session.run(None, {"X": X})[0], estimator.predict(X))


def test_categorical_splits():
    estimator = lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=2, cat_smooth=1, verbose=-1, n_jobs=1)
    check(estimator, CODES, TWO, {"categorical_feature": [0, 1, 2, 3]})
    assert "||" in str(estimator.booster_.dump_model())


@named(
    [
        ensemble.RandomForestClassifier(5, min_samples_leaf=3, random_state=0),
        linear_model.LinearRegression(),
        mixture.GaussianMixture(2, random_state=0),
        preprocessing.StandardScaler(),
    ]
)
def test_float64(estimator):
    check(estimator, X.astype(np.float64), THREE, maps=False)


@named([neighbors.KNeighborsRegressor(), gaussian_process.GaussianProcessRegressor(alpha=0.1)])
def test_distances_in_one_node(estimator):
    check(estimator, X.astype(np.float64), AMOUNTS, options={"optim": "cdist"})


def test_a_table_of_mixed_columns():
    table = pd.DataFrame(
        {"a": GAPS[:, 0], "b": X[:, 1], "pet": np.roll(NAMES, 1), "code": CODES[:, 2].astype(np.int64)}
    )
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["a", "b"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["code"]),
        (preprocessing.OrdinalEncoder(), ["pet"]),
    )
    estimator = make_pipeline(columns, ensemble.GradientBoostingClassifier(n_estimators=10)).fit(table, NAMES)
    feed = {name: column.to_numpy()[:, None] for name, column in table.items()}
    model = skl2onnx.to_onnx(
        estimator, initial_types=[(name, data_types.guess_data_type(x)[0][1]) for name, x in feed.items()]
    )
    assert_like_framework(estimator, table, checked_outputs(model, feed))


@named([text.TfidfVectorizer(ngram_range=(1, 2)), text.CountVectorizer(binary=True, stop_words=["the"])])
def test_text(estimator):
    words = np.array(["The", "cat", "dog", "emu", "sat", "RAN", "far", "on", "“mat”,", "and"])
    documents = np.array([" ".join(words[row % len(words)]) for row in CODES.astype(int)], object)
    check(make_pipeline(estimator, linear_model.LogisticRegression()), documents, NAMES)


def test_rows_that_are_dicts():
    rows = [{f"f{i}": float(value) for i, value in enumerate(row) if value > 0} for row in X]
    estimator = make_pipeline(feature_extraction.DictVectorizer(sparse=False), linear_model.LogisticRegression())
    kind = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
    model = skl2onnx.to_onnx(estimator.fit(rows, THREE), initial_types=[("X", kind)])
    assert_like_framework(estimator, rows[:1], checked_outputs(model, {"X": rows[0]}))


def test_hashed_features():
    rows = np.stack([NAMES, np.roll(NAMES, 1)], axis=1).astype(object)
    check(feature_extraction.FeatureHasher(16, input_type="string", dtype=np.float32), rows, THREE)
