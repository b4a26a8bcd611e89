"""The script that MLflow runs to load one of our models."""

from mlflow.models import set_model

from evogrove.registry.serving import ServedModel

set_model(ServedModel())
