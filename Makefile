PYTHON ?= python3
NATIVE := pyproject.toml CMakeLists.txt $(shell find backends/c_simd/csrc core/csrc -type f)

.PHONY: demo test lint
.DELETE_ON_ERROR:

demo: .venv-demo/installed
	.venv-demo/bin/python examples/tour.py

test: .venv/installed
	.venv/bin/pytest -n auto $(ARGS)

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/clang-format --dry-run --Werror $(filter %.c %.h,$(NATIVE))
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/installed: $(NATIVE)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/installed: $(NATIVE)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[test]' --editable examples/plugin
	touch $@
