export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
JOBS ?= 3
SEED ?= 1
USERS ?= 0

.PHONY: demo test test-slow test-lowest test-frameworks test-systemd test-compose test-cluster lint bench bench-cluster chaos
.PHONY: setup setup-dev setup-suites guest-images

demo: setup
	@$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m "not slow"

# These tests wait more than the others do.
test-slow: JOBS = 4
test-slow: setup-dev
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m slow

test-lowest: setup-dev
	scripts/test_lowest.sh

test-frameworks: setup-dev .venv-frameworks/installed .venv-conda/bin/conda
	$(BIN)/pytest tests/frameworks/test_*.py

test-systemd:
	@scripts/setup.sh guest
	$(BIN)/python -m tests.systemd.guest

test-compose:
	@scripts/setup.sh guest
	$(BIN)/python -m tests.compose.guest

test-cluster: setup-dev .venv-workflows/installed
	@scripts/setup.sh cluster
	scripts/with_slurm.sh $(BIN)/pytest tests/cluster/test_*.py

# What the suites above would otherwise install when they first run.
setup-suites: .venv-frameworks/installed .venv-conda/bin/conda .venv-workflows/installed

guest-images:
	@scripts/setup.sh guest
	$(BIN)/python -c 'from tests.systemd.image import cached_image; cached_image()'
	$(BIN)/python -c 'from tests.compose.base_image import cached_archive; cached_archive()'

.venv-workflows/installed: tests/cluster/requirements.txt
	$(BIN)/python -m venv .venv-workflows
	.venv-workflows/bin/pip install -q -r $<
	touch $@

.venv-conda/bin/conda:
	scripts/get_conda.sh

.venv-frameworks/installed: pyproject.toml
	$(BIN)/python -m venv .venv-frameworks
	.venv-frameworks/bin/pip install -q -e '.[frameworks]'
	touch $@

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup-dev
	$(BIN)/python -m benchmarks.speed

bench-cluster:
	@scripts/setup.sh cluster
	scripts/with_slurm.sh $(BIN)/python -m benchmarks.cluster

chaos: setup-dev
	$(BIN)/python -m tests.chaos.chaos --seed $(SEED) --users $(USERS) --runs 2000 --faults 300
	$(BIN)/python -m tests.chaos.chaos_freezing

setup:
	@scripts/setup.sh

setup-dev:
	@scripts/setup.sh dev
