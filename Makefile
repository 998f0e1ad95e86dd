PYTHON ?= python3
BIN := .venv/bin
RAY_PROTO := src/roomfor/sources/ray

.PHONY: demo test lint rigs bench install-check fuzz generated

demo: .venv/demo-ready
	@$(BIN)/roomfor demo $(ARGS)

test: lint rigs
	@$(BIN)/python -m compileall -q src  # the tests start roomfor hundreds of times, maybe with byte-code writing off
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A server that cannot be installed here skips its tests; with CI set, those tests fail instead.
rigs:
	@for script in tests/rigs/install_*.sh; do PYTHON=$(PYTHON) bash $$script || echo "$$script failed"; done

bench: .venv/dev-ready
	$(BIN)/python -m benchmarks.planner $(ARGS)

install-check:
	scripts/check_install.sh

fuzz: .venv/dev-ready
	$(BIN)/pip install --quiet --constraint constraints.txt atheris
	$(BIN)/python fuzz/run.py words 60
	$(BIN)/python fuzz/run.py documents 60 examples/cluster.yaml tests/sources/snapshot-v1.yaml $(ARGS)

generated: .venv/dev-ready
	$(BIN)/python -m grpc_tools.protoc -I$(RAY_PROTO) --descriptor_set_out=$(RAY_PROTO)/gcs.binpb gcs.proto
	$(BIN)/python scripts/json_schemas.py
	$(BIN)/python scripts/grafana_dashboard.py > monitoring/grafana.json

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing roomfor and Ray into .venv ..."
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[ray]'
	@touch $@

.venv/dev-ready: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@! command -v krb5-config >/dev/null || $(BIN)/pip install --quiet --constraint constraints.txt --editable '.[kerberos]'
	@touch $@ .venv/demo-ready
