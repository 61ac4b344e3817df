"""Models as skl2onnx and onnxmltools write them, against the estimators that they came from."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common import data_types
from sklearn import ensemble, feature_extraction, impute, linear_model, naive_bayes, neighbors, preprocessing, svm, tree
from sklearn.compose import ColumnTransformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.pipeline import make_pipeline

from support import assert_same, normal

pytestmark = pytest.mark.filterwarnings("ignore")
NAMES = np.array(["wren", "owl", "tit"])


def table(random, classes, has_gaps=False):
    x = normal(random, 200, 5)
    y = (
        (x[:, 0] + x[:, 1] * x[:, 2] > 0) * 1 + (x[:, 3] > 0.7) * (classes > 2)
        if classes
        else x[:, 0] * x[:, 1] + x[:, 2]
    )
    return np.where(has_gaps & (random.random(x.shape) < 0.1), np.nan, x).astype(np.float32), y


def check_classifier(engine, estimator, model, x):
    session = engine.load(model)
    labels, maps = session.run({session.inputs[0]: x})
    assert labels.tolist() == estimator.predict(x).tolist()
    scores = [[row[label] for label in estimator.classes_] for row in maps] if isinstance(maps, list) else maps
    np.testing.assert_allclose(scores, estimator.predict_proba(x), atol=1e-4)


CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", random_state=0),
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(9, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0),
    ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    svm.SVC(probability=True, random_state=0),
    neighbors.KNeighborsClassifier(3),
    naive_bayes.GaussianNB(),
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=lambda estimator: type(estimator).__name__)
def test_classifiers(engine, random, estimator, classes):
    x, y = table(random, classes)
    for labels in (y, NAMES[y]):
        check_classifier(engine, estimator.fit(x, labels), to_onnx(estimator, x[:1]), normal(random, 50, 5))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator", [svm.SVC(kernel="poly"), svm.NuSVC(nu=0.2), svm.LinearSVC(), linear_model.RidgeClassifier()], ids=str
)
def test_classifiers_without_probabilities(engine, peer, random, estimator, classes):
    x, y = table(random, classes)
    model = to_onnx(estimator.fit(x, y), x[:1])
    results = engine.load(model).run({"X": x})
    assert results[0].tolist() == estimator.predict(x).tolist()
    assert_same(results, peer.load(model).run({"X": x}), 1e-4, 1e-4)


REGRESSORS = [
    make_pipeline(
        impute.SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer(), linear_model.Ridge()
    ),
    make_pipeline(preprocessing.Binarizer(), preprocessing.PolynomialFeatures(), linear_model.Ridge()),
    ensemble.ExtraTreesRegressor(9, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=9, random_state=0),
    svm.SVR(),
    neighbors.KNeighborsRegressor(),
    GaussianProcessRegressor(alpha=1),
    ensemble.IsolationForest(n_estimators=4, random_state=0),
    svm.OneClassSVM(),
]


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda estimator: type(estimator).__name__)
def test_regressors(engine, random, estimator):
    x, y = table(random, 0, "Imputer" in str(estimator))
    x = x.astype(np.float64 if isinstance(estimator, GaussianProcessRegressor) else np.float32)
    model = to_onnx(estimator.fit(x[50:], y[50:]), x[:1], target_opset={"": 21, "ai.onnx.ml": 3})
    np.testing.assert_allclose(engine.load(model).run({"X": x[:50]})[0].ravel(), estimator.predict(x[:50]), atol=1e-4)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosting_with_missing_values(engine, random, library, classes):
    x, y = table(random, classes, has_gaps=True)
    kinds = {
        "lightgbm": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier),
        "xgboost": (xgboost.XGBRegressor, xgboost.XGBClassifier),
    }
    estimator = kinds[library][classes > 0](n_estimators=12, n_jobs=1, verbose=-1).fit(x, y)
    model = getattr(onnxmltools, f"convert_{library}")(estimator, initial_types=[("X", FloatTensorType([None, 5]))])
    x = table(random, classes, has_gaps=True)[0]
    if classes:
        check_classifier(engine, estimator, model, x)
    else:
        np.testing.assert_allclose(engine.load(model).run({"X": x})[0].ravel(), estimator.predict(x), atol=1e-5)


def test_text_and_categories(engine, random):
    words = np.array(["the", "Wren", "sings", "in", "hedge", "OWLS", "hunt"])
    rows = np.array(
        [[" ".join(random.choice(words, 5)), random.choice(NAMES), random.choice(NAMES)] for _ in range(60)], object
    )
    columns = [
        ("text", feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2)), 0),
        ("hot", preprocessing.OneHotEncoder(), [1]),
        ("ordinal", preprocessing.OrdinalEncoder(), [2]),
    ]
    estimator = make_pipeline(ColumnTransformer(columns), linear_model.LogisticRegression()).fit(
        rows, random.choice(NAMES, 60)
    )
    model = convert_sklearn(estimator, initial_types=[("X", data_types.StringTensorType([None, 3]))])
    check_classifier(engine, estimator, model, rows)


def test_dictionaries(engine):
    rows = [{"wing": 1.5, "beak": 2.0}, {"tail": 3.0, "song": 4.0}]
    estimator = feature_extraction.DictVectorizer(sparse=False).fit([rows[0], {"tail": 1.0}])
    kind = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
    session = engine.load(convert_sklearn(estimator, initial_types=[("X", kind)]))
    for row in rows:
        assert (
            session.run({"X": {key: np.float32(value) for key, value in row.items()}})[0].tolist()
            == estimator.transform([row]).tolist()
        )
