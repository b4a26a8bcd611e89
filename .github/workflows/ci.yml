name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # .ci/run installs Chromium, Java and PostgreSQL from Debian, for which it must be root.
    container:
      image: python:3.11
      options: --init
    env:
      ORT_DISABLE_TELEMETRY: "1"
      MLFLOW_DISABLE_TELEMETRY: "true"
      DO_NOT_TRACK: "1"
    steps:
      - uses: actions/checkout@v4
      # The checkout belongs to the runner's user, and `mlflow run` asks git about it.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
