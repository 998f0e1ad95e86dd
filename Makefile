PYTHON ?= python3
BIN := .venv/bin
# Compiling every installed module takes longer than installing it, so Python compiles those that are used.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
unexport PYTHONDONTWRITEBYTECODE
COMMA := ,
RAY_PROTO := src/roomfor/clients/ray

.PHONY: demo test lint rigs bench install-check fuzz generated

demo: .venv/demo-ready
	@$(BIN)/roomfor demo $(ARGS)

test: lint rigs
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A server that cannot be installed here skips its tests. With CI set, it stops the run instead.
rigs:
	@for script in tests/rigs/install_*.sh; do \
	  PYTHON=$(PYTHON) bash $$script || { echo "$$script failed"; [ -z "$$CI" ] || exit 1; }; \
	done

bench: .venv/dev-ready
	$(BIN)/python -m benchmarks.planner $(ARGS)

install-check:
	scripts/check_install.sh

fuzz: .venv/dev-ready
	$(INSTALL) atheris
	$(BIN)/python fuzz/run.py words 60
	$(BIN)/python fuzz/run.py documents 60 $(addprefix examples/,cluster.yaml kubectl.yaml kueue.yaml queues.yaml what-if.yaml) \
	  tests/sources/snapshot-v1.yaml $(ARGS)
	$(BIN)/python fuzz/run.py configs 60 examples/process.yaml examples/simulate-large.yaml

generated: .venv/dev-ready
	$(BIN)/python -m grpc_tools.protoc -I$(RAY_PROTO) --descriptor_set_out=$(RAY_PROTO)/gcs.binpb gcs.proto
	$(BIN)/python scripts/json_schemas.py
	$(BIN)/python scripts/grafana_dashboard.py > monitoring/grafana.json

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing roomfor and Ray into .venv ..."
	@$(INSTALL) --editable '.[ray]'
	@touch $@

.venv/dev-ready: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev$(if $(shell command -v krb5-config),$(COMMA)kerberos)]'
	@touch $@ .venv/demo-ready
