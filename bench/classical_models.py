#!/usr/bin/env python3
"""Train the models of classical.py on seeded tables, and write each as NAME.onnx with its rows in NAME.npy."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import base, datasets, ensemble, impute, linear_model, pipeline, preprocessing, svm, tree
from sklearn.feature_extraction.text import TfidfVectorizer

Table = tuple[NDArray[Any], NDArray[Any]]

TREES = 300
ROWS = 10_000


def classes(count: int = 2, features: int = 30, dtype: type = np.float32) -> Table:
    x, y = datasets.make_classification(
        2 * ROWS, features, n_informative=15, n_classes=count, flip_y=0.05, random_state=0
    )
    return x.astype(dtype), y


def amounts() -> Table:
    x, y = datasets.make_friedman1(2 * ROWS, 30, noise=1, random_state=0)
    return x.astype(np.float32), y


def with_gaps() -> Table:
    x, y = classes()
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    return x, y


def categories(dtype: type) -> Table:
    return np.random.default_rng(0).integers(0, 20, (2 * ROWS, 10)).astype(dtype), np.arange(2 * ROWS) % 2


def documents() -> Table:
    random = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (5000, 6))])
    texts = [" ".join(words[random.zipf(1.2, 30) % len(words)]) for _ in range(2 * ROWS)]
    return np.array(texts), random.integers(0, 2, len(texts))


def forest(**settings: Any) -> Any:
    return ensemble.RandomForestClassifier(TREES, random_state=0, n_jobs=-1, **settings)


def boosted(kind: type) -> Any:
    return kind(n_estimators=TREES, max_features="sqrt", random_state=0)


def light(kind: type = lightgbm.LGBMClassifier, trees: int = TREES) -> Any:
    return kind(n_estimators=trees, verbose=-1, n_jobs=1)


# By name: the estimator, its table, and whether a classifier's probabilities come as maps, as they do by default.
MODELS: dict[str, tuple[Callable[[], Any], Callable[[], Table], bool]] = {
    "forest": (forest, classes, False),
    "forest_maps": (forest, classes, True),
    "forest_depth_8": (lambda: forest(max_depth=8), classes, False),
    "forest_float64": (forest, lambda: classes(dtype=np.float64), False),
    "forest_5_classes": (forest, lambda: classes(5), True),
    "forest_regressor": (lambda: boosted(ensemble.RandomForestRegressor), amounts, False),
    "boosted": (lambda: boosted(ensemble.GradientBoostingClassifier), classes, False),
    "boosted_maps": (lambda: boosted(ensemble.GradientBoostingClassifier), classes, True),
    "lightgbm": (light, with_gaps, True),
    "lightgbm_5_classes": (lambda: light(trees=TREES // 5), lambda: classes(5), False),
    "lightgbm_regressor": (lambda: light(lightgbm.LGBMRegressor), amounts, False),
    "xgboost": (lambda: xgboost.XGBClassifier(n_estimators=TREES, n_jobs=1), with_gaps, False),
    "one_tree": (lambda: tree.DecisionTreeClassifier(random_state=0), lambda: classes(features=200), False),
    "logistic": (linear_model.LogisticRegression, lambda: classes(5, 100), False),
    "logistic_maps": (linear_model.LogisticRegression, classes, True),
    "ridge": (linear_model.Ridge, amounts, False),
    "svc": (lambda: svm.SVC(probability=True, random_state=0), lambda: classes(3), False),
    "svr_polynomial": (lambda: svm.SVR(kernel="poly"), amounts, False),
    "scaler": (preprocessing.StandardScaler, classes, False),
    "imputer": (impute.SimpleImputer, with_gaps, False),
    "normalizer": (preprocessing.Normalizer, classes, False),
    "binarizer": (preprocessing.Binarizer, classes, False),
    "one_hot": (lambda: preprocessing.OneHotEncoder(sparse_output=False), lambda: categories(np.int64), False),
    "ordinal_strings": (preprocessing.OrdinalEncoder, lambda: categories(str), False),
    "tfidf_logistic": (
        lambda: pipeline.make_pipeline(TfidfVectorizer(), linear_model.LogisticRegression()),
        documents,
        False,
    ),
}


def export(model: Any, rows: NDArray[Any], maps: bool = True, **settings: Any) -> onnx.ModelProto:
    """As each framework's guide does. The input is named X."""
    inputs = [("X", FloatTensorType([None, rows.shape[-1]]))]
    if isinstance(model, lightgbm.LGBMModel):
        exported: onnx.ModelProto = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=maps)
    elif isinstance(model, xgboost.XGBModel):
        exported = onnxmltools.convert_xgboost(model, initial_types=inputs)
    else:
        options = settings.pop("options", {})
        if not maps and base.is_classifier(model):
            options["zipmap"] = False
        exported = skl2onnx.to_onnx(model, rows[:1], options=options or None, **settings)
    # onnxruntime's default locale is one that many systems lack.
    for node in exported.graph.node:
        if node.op_type == "StringNormalizer":
            node.attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
    return exported


def write(name: str, folder: Path) -> None:
    make, table, maps = MODELS[name]
    x, y = table()
    model = make()
    known = ROWS // 4 if isinstance(model, svm.SVC | svm.SVR) else ROWS // 2
    model.fit(x[:known], y[:known])
    np.save(folder / f"{name}.npy", x[ROWS:])
    onnx.save(export(model, x, maps), folder / f"{name}.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="those that it has already are kept")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"there is no model named {', '.join(sorted(unknown))}")
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or MODELS:
        if not (args.folder / f"{name}.onnx").exists():
            print(f"Writing {name}", flush=True)
            write(name, args.folder)


if __name__ == "__main__":
    main()
