# Everything uses cargo's dev profile: libtorch's C++ wrapper takes minutes to build for each.

PYTHON ?= python3
SETUP := $(PYTHON) scripts/setup.py $(if $(filter 1,$(CUDA)),--cuda)
BIN := .venv/bin
DOCSTRUCT := target/debug/docstruct
WITH_PACKAGE := PYTHONPATH="$(CURDIR)/python" PATH="$(CURDIR)/target/debug:$(CURDIR)/$(BIN):$$PATH"

.PHONY: build setup demo test python test-real test-slurm lint fixtures schema bench
# Two set-ups at once would install into the same environment.
.NOTPARALLEL:

build: setup
	cargo build --locked

# CUDA=1 installs the GPU libraries where there is no nvidia-smi, as on a cluster's login node.
setup:
	@$(SETUP)

demo: build
	$(DOCSTRUCT) run recipes/led-emb-depth-tok-type.toml --profile quick

test: python
	cargo test --locked --workspace
	$(WITH_PACKAGE) $(BIN)/pytest

# The Python package, for PYTHONPATH=python. Built with the tests, so that both share one build.
python:
	@$(SETUP) --test
	cargo build --locked --workspace --lib --bins --tests
	ln -sf ../../target/debug/lib_native.so python/docstruct/_native.abi3.so

# The tests that need real checkpoints from the hub and real data.
test-real: setup
	@test -d "$(DOCSTRUCT_TEST_DATA)" || \
		{ echo "error: set DOCSTRUCT_TEST_DATA to the folder with the real data sets" >&2; exit 2; }
	cargo test --locked --workspace --tests -- --ignored --skip slurm::

# The tests on a one-node Slurm. They are built first, since it has no network. Needs root.
test-slurm: setup
	cargo test --locked --workspace --test cli --no-run
	scripts/with-slurm cargo test --locked --offline --workspace --test cli slurm:: -- --ignored

# mypy ignores installed packages, so that its verdict is the same with and without torch.
lint:
	@$(SETUP) --lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --features tch/doc-only -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --no-site-packages --ignore-missing-imports scripts benches python/docstruct

fixtures:
	@$(SETUP) --reference
	$(BIN)/python tests/fixtures/make_fixtures.py

# Through a temporary file, so that a failure leaves the old schema.
schema: build
	@mkdir -p schemas
	$(DOCSTRUCT) schema > target/recipe.json
	$(DOCSTRUCT) schema --sweep > target/sweep.json
	mv target/recipe.json target/sweep.json schemas/

# For example: make bench ARGS="--rows led-encode --repeats 1". PEERS=0 installs neither ONNX
# Runtime nor CTranslate2.
bench: build
	@$(SETUP) --reference $(if $(filter 0,$(PEERS)),,--peers)
	$(BIN)/python benches/speed/compare.py $(ARGS)
