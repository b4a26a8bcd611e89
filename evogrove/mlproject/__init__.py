"""The jobs: one module per MLflow Project entry point, and the command line."""
