"""Each test fails if a library changes something undocumented that the registry relies on."""

import inspect
import warnings

import mlflow
import numpy as np
import pytest
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.pyfunc import PyFuncModel, PythonModel
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

from evogrove.registry import spark
from evogrove.registry.black_boxes.portable.loaders import _declared_output
from evogrove.registry.serving import ServedModel
from evogrove.registry.versions import files_uri


def define_model_without_type_hints(base):
    class Untyped(base):
        def predict(self, context, model_input, params=None):
            return model_input


def test_mlflows_private_switch_silences_its_warning_about_type_hints():
    with pytest.warns(UserWarning, match="type hints"):
        define_model_without_type_hints(PythonModel)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        define_model_without_type_hints(ServedModel)


def test_the_predict_method_that_we_patch_has_the_parameters_that_we_pass_on():
    assert list(inspect.signature(PyFuncModel._predict).parameters) == ["self", "data", "params"]


def test_mlflows_udf_calls_a_model_from_the_function_whose_result_type_we_read():
    udf = inspect.unwrap(mlflow.pyfunc.spark_udf).__code__
    [caller] = [c for c in udf.co_consts if getattr(c, "co_name", None) == spark._UDF_FUNCTION]
    assert "result_type" in caller.co_freevars and "predict_fn" in caller.co_varnames


def test_unwrapping_a_model_of_another_flavor_raises_the_error_that_our_patch_catches():
    with pytest.raises(MlflowException):
        PyFuncModel(Model(), Ridge()).unwrap_python_model()


def test_mlflows_helper_turns_a_file_uri_into_a_path(tmp_path):
    folder = tmp_path / "a model"
    assert files_uri(folder.as_uri(), None) == str(folder)


class RegressorBeforeTags:
    _estimator_type = "regressor"


@pytest.mark.parametrize(
    ("estimator", "output"),
    [
        (LogisticRegression(), "labels"),
        (Ridge(), "regression"),
        (KMeans(), "auto"),
        (RegressorBeforeTags(), "regression"),
    ],
)
def test_an_estimator_declares_its_kind_of_output(estimator, output):
    assert _declared_output(estimator) == output


def test_mlflow_names_the_experiment_that_the_next_run_will_be_in(client):
    from mlflow.tracking.fluent import _get_experiment_id

    expected = _get_experiment_id()
    with mlflow.start_run() as run:
        assert run.info.experiment_id == expected


def test_scikit_learn_keeps_its_histogram_trees_and_neighbours_where_we_read_them():
    X, y = np.array([[0, 1.0], [1, 2.0]] * 30), [0, 1] * 30
    boosted = HistGradientBoostingClassifier(max_iter=1, categorical_features=[0]).fit(X, y)
    assert boosted._predictors[0][0].nodes["count"].tolist() == [60, 30, 30]
    assert boosted._preprocessor.named_transformers_["encoder"].categories_[0].tolist() == [0, 1]
    assert KNeighborsClassifier().fit(X, y)._fit_X.tolist() == X.tolist()
