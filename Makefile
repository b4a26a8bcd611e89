PYTHON ?= python3
# `mlflow run` calls plain `python`, which must be the environment's.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# uv installs several times faster than pip. It is one of the dependencies anyway.
PIP = .venv/bin/uv pip install --quiet --python .venv/bin/python -c constraints.txt

.PHONY: demo test test-fast test-install lint docs peers rule-lists

demo: .venv/installed
	.venv/bin/mlflow run . --env-manager local

test: .venv/installed-dev
	.venv/bin/python -m pytest -q -n 2 --dist loadgroup

test-fast: .venv/installed-dev
	.venv/bin/python -m pytest -q -n 2 --dist loadgroup -m 'not slow and not install'

test-install: .venv/installed-dev
	.venv/bin/python -m pytest -q -m install

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Any warning fails, such as that of a dead link. -E reads every page again, so that none is missed.
docs: .venv/installed-dev
	.venv/bin/sphinx-build -q -E -W -c docs -d build/doctrees . build/site
	@cp build/site/README.html build/site/index.html
	@echo "Open build/site/index.html."

peers: .venv/installed-bench .peers/flaml .peers/autogluon .peers/skrub .peers/skrub-text .peers/tpot .peers/nannyml

# Built from source against GSL, and pysbrl's build imports NumPy without declaring it.
rule-lists: .venv/installed-bench
	$(PIP) setuptools wheel pyfim
	$(PIP) --no-build-isolation pysbrl

.peers/%: benchmarks/peers/%.txt
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet -r $<

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/bin/uv: | .venv/bin/python
	.venv/bin/python -m pip install --quiet -c constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | .venv/bin/uv
	@echo "Installing into .venv."
	$(PIP) -e .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | .venv/bin/uv
	$(PIP) -e '.[$*]'
	@touch $@ .venv/installed
