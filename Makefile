PYTHON ?= python3
NEWEST_PYTHON ?= python3.14
TORCH ?= torch==2.13.0
BIN := .venv/bin
export DAGSTER_DISABLE_TELEMETRY := 1
# Many tests start a process, which would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE
UI_TESTS := tests/assets/test_ui.py
UNIT_TESTS := tests/pipeline/inputs tests/pipeline/scoring tests/pipeline/models \
	tests/pipeline/study/test_loading.py tests/vintages/readers \
	--ignore-glob '*_files.py' --ignore tests/pipeline/models/test_workers.py
PYTEST := pytest -n 2 --dist worksteal

.PHONY: run ui test test-fast test-ui test-old-pandas test-newest test-models lint docs floors bench lock

run: .venv/ready
	$(BIN)/knowable run lab

ui: .venv/ready
	$(BIN)/knowable ui

test: .venv/ready
	$(BIN)/$(PYTEST) --ignore $(UI_TESTS) $(if $(KILLS),--kills $(KILLS))

test-fast: .venv/ready
	$(BIN)/$(PYTEST) $(UNIT_TESTS)

# These mostly wait for Dagster's daemon.
test-ui: .venv/ready
	$(BIN)/pytest -n 2 $(UI_TESTS)

# mlforecast and statsforecast need pandas 2. All else is as locked.
test-old-pandas: .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/old-pandas
	sed 's/^pandas==.*/pandas==2.2.*/' requirements.lock > .venv/old-pandas/requirements.lock
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/old-pandas/bin/python \
		-r .venv/old-pandas/requirements.lock -e .
	.venv/old-pandas/bin/$(PYTEST) --ignore $(UI_TESTS)

# Without the lock, to meet what a new user would install.
test-newest: .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) .venv/newest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/newest/bin/python -e ".[dev]"
	.venv/newest/bin/$(PYTEST) $(UNIT_TESTS) tests/product/test_bundled.py::test_lab

# The first run downloads 670 MB of Chronos's weights.
test-models: .venv/models/ready
	.venv/models/bin/pytest tests/extras

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/ready
	$(BIN)/python docs/tools/reference.py
	$(BIN)/mkdocs build

floors: .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/floors
	$(BIN)/uv pip install --quiet --python .venv/floors/bin/python --resolution lowest-direct -e ".[cluster,postgres]"
	$(BIN)/uv pip install --quiet --python .venv/floors/bin/python -e ".[dev]"
	.venv/floors/bin/$(PYTEST) --ignore $(UI_TESTS) $(TESTS)

bench: .venv/ready
	$(BIN)/python -m benchmarks $(JOBS)

lock: .venv/ready
	$(BIN)/uv pip compile --universal --extra cluster --extra postgres --extra dev \
		--python-version 3.11 --fork-strategy fewest --no-header --no-annotate --quiet pyproject.toml -o requirements.lock

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e .
	touch $@

# The extras `statsforecast` and `chronos`. pip fetches torch, since uv ignores pip's settings. On Linux, let those offer
# PyTorch's CPU build (PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL), or several GB of GPU libraries come too.
.venv/models/ready: .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/models
	$(BIN)/pip --python .venv/models/bin/python install --quiet --no-deps --no-compile $(TORCH)
	sed 's/^pandas==.*/pandas==2.2.*/' requirements.lock > .venv/models/requirements.lock
	$(BIN)/uv pip install --quiet --python .venv/models/bin/python --constraint .venv/models/requirements.lock \
		$(TORCH) pytest hypothesis openpyxl time-machine -e ".[statsforecast,chronos,cluster]"
	touch $@
