PYTHON ?= python3
BIN := .venv/bin
RAY ?= $(BIN)/ray
CLUSTER_PYTHON ?= python
# After a restart, 4.12 to 4.20 can spin on two cores and starve Ray's workers.
SEAWEEDFS := 4.09
AZURITE := 3.37.0
EVIDENTLY := 0.7.23
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Only two processes, as each may start a Ray. A file's tests stay together, to share servers.
TWO_AT_ONCE := -n 2 --dist loadfile --no-loadscope-reorder
# Runs the named benchmark, or says that this Python lacks what the whole job needs.
IF_RAY = @if $(PYTHON) -c 'import cpfe_ray.job, ray' 2>/dev/null; then $(PYTHON) -m benchmarks.$1 $(MODEL); \
	else echo "benchmarks.$1 was not run, as it needs Ray and cpfe_ray's other dependencies."; fi

.PHONY: demo quick test oldest lint bench simulate gpu-check submit s3 azurite actionlint evidently

demo: .venv/.nlp
	$(BIN)/python -m cpfe_ray.run cluster=embedded $(ARGS)

quick: .venv/.dev
	HF_HUB_OFFLINE=1 $(BIN)/python -m pytest $(TWO_AT_ONCE) -m "not slow" $(ARGS)

test: .venv/.dev s3 azurite actionlint
	$(BIN)/python -m pytest $(TWO_AT_ONCE) $(ARGS)

oldest: .venv/oldest/.dev s3 azurite actionlint
	.venv/oldest/bin/python -m pytest $(TWO_AT_ONCE) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	for name in survey library model real_path executors beside_fairscope job scale limits autoscaler many_classes heads design_cost baseline_cost slices_cost drift_cost year; do $(BIN)/python -m benchmarks.$$name || exit; done

simulate: .venv/.dev evidently
	for name in checks verdicts many_classes designs rounds regression alarms slices weak_spots policy honest nightly drift; do $(BIN)/python -m simulations.$$name || exit; done

# Runs with any Python that has torch, transformers and accelerate; with Ray, it runs the whole job
# too. MODEL may name a folder that holds DistilBERT. Without a GPU, `compiled` and
# `whole_command` run at a small size, and then `gpu` fails.
gpu-check:
	$(PYTHON) -m benchmarks.compiled $(MODEL)
	$(call IF_RAY,whole_command)
	$(PYTHON) -m benchmarks.gpu $(MODEL)
	$(PYTHON) -m benchmarks.model $(MODEL)
	$(call IF_RAY,real_path)

# Ships this checkout to the cluster at RAY_API_SERVER_ADDRESS, whose nodes have the dependencies.
# HF_TOKEN goes through a pipe, so that no command line shows it.
submit: $(RAY)
	printf '{%s}' "$${HF_TOKEN:+env_vars: {HF_TOKEN: '$$HF_TOKEN'\}}" | \
		$(RAY) job submit --runtime-env /dev/stdin --working-dir . -- $(CLUSTER_PYTHON) -m cpfe_ray.run $(ARGS)

# These three install programs that the tests use. Without one, its tests skip, or fail in CI.
s3: | $(BIN)/python
	@if ! .venv/s3/bin/weed version 2>/dev/null | grep -qF ' $(SEAWEEDFS) ' && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/s3" --channel conda-forge seaweedfs=$(SEAWEEDFS) \
			|| echo "SeaweedFS could not be installed."; fi

azurite: | $(BIN)/python
	@if ! grep -qs '"version": "$(AZURITE)"' .venv/azurite/node_modules/azurite/package.json && command -v npm >/dev/null; then \
		npm install --silent --no-audit --no-fund --ignore-scripts --prefix .venv/azurite azurite@$(AZURITE) \
			|| echo "Azurite could not be installed."; fi

# This runs after s3, as two micromamba processes would wait for one another's lock.
actionlint: | s3
	@if [ ! -x .venv/actionlint/bin/actionlint ] && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/actionlint" --channel conda-forge actionlint \
			|| echo "actionlint could not be installed."; fi

# A peer for the simulation of drift. It needs an older pandas, so it gets an environment of its own.
evidently: | $(BIN)/python
	$(PYTHON) -m venv .venv/evidently
	.venv/evidently/bin/python -m pip install --quiet evidently==$(EVIDENTLY) 'pandas<3'

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/ray: | $(BIN)/python
	$(INSTALL) .

.venv/.nlp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[nlp]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[nlp,dev]'
	touch $@ .venv/.nlp

# Each floor of the product's own dependencies becomes a pin.
.venv/oldest/.dev: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/oldest
	sed -nE '/^dev = /q; s/^ +"([a-z0-9-]+)[^>]*>=([0-9.]+).*/\1==\2/p' pyproject.toml > .venv/oldest/floors.txt
	.venv/oldest/bin/python -m pip install --quiet --constraint .venv/oldest/floors.txt --editable '.[nlp,dev]'
	touch $@
