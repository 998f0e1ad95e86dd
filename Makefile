PYTHON ?= python3
BIN := .venv/bin
# Compiling every installed module takes longer than installing it, so Python compiles those that are used.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
unexport PYTHONDONTWRITEBYTECODE
COMMA := ,
RAY_PROTO := src/roomfor/clients/ray

# What `make test` needs, from tests/rigs/install_NAME.sh. None of it is compiled.
RIGS := kubernetes old_ray sshd browser prometheus actionlint

# The suites of `make conformance`. Each runs the tests marked suite("NAME"), after installing NAME_RIGS.
# NAME_FULL sets its full size, which SHORT=1 leaves out.
SUITES := root yarn kuberay kueue karpenter remedies kubelet slurm
yarn_RIGS := yarn browser
yarn_FULL := ROOMFOR_TEST_EVERY_HADOOP=1
kuberay_RIGS := kubernetes kuberay
kuberay_FULL := ROOMFOR_TEST_SEEDS=10
kueue_RIGS := kubernetes kueue browser
kueue_FULL := ROOMFOR_TEST_COHORTS=12
karpenter_RIGS := kubernetes karpenter
karpenter_FULL := ROOMFOR_TEST_ROUNDS=5
kubelet_RIGS := kubernetes kuberay kubelet
remedies_RIGS := kubernetes
remedies_FULL := ROOMFOR_TEST_REMEDIES=500 ROOMFOR_TEST_ROUNDS=10
slurm_RIGS := slurm
slurm_FULL := ROOMFOR_TEST_SLURM_REMEDIES=150

PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test conformance suites rigs lint bench install-check fuzz generated

demo: .venv/demo-ready
	@$(BIN)/roomfor demo $(ARGS)

test: lint $(RIGS:%=rig-%)
	$(PYTEST) $(ARGS)
	@echo "Not run: the suites of 'make conformance' ($(SUITES)). Any test that was skipped is listed above."

conformance: $(SUITES:%=conformance-%) install-check

suites:
	@echo $(SUITES)

rigs: $(addprefix rig-,$(sort $(RIGS) $(foreach suite,$(SUITES),$($(suite)_RIGS))))

.SECONDEXPANSION:
conformance-%: .venv/dev-ready $$(addprefix rig-,$$($$*_RIGS))
	$(if $(SHORT),,$($*_FULL)) $(PYTEST) --suite $* $(ARGS)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A server that cannot be installed here skips its tests. With CI set, it stops the run instead.
rig-%:
	@PYTHON=$(PYTHON) bash tests/rigs/install_$*.sh || { echo "Could not install $*, so its tests are skipped."; [ -z "$$CI" ]; }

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
	$(BIN)/python scripts/reference.py
	$(BIN)/python scripts/grafana_dashboard.py > monitoring/grafana.json

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing roomfor and Ray into .venv ..."
	@$(INSTALL) --editable '.[ray]'
	@touch $@

.venv/dev-ready: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing roomfor, Ray and the test tools into .venv ..."
	@$(INSTALL) --editable '.[dev$(if $(shell command -v krb5-config),$(COMMA)kerberos)]'
	@touch $@ .venv/demo-ready
