PYTHON ?= python3
BIN := .venv/bin
SIDE_BY_SIDE := --numprocesses=2 --dist=loadfile

.PHONY: run test test-slow bench lint install

run: install  ## Train on the sample field, map it and write its prescription.
	$(BIN)/kedro run

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" $(SIDE_BY_SIDE)

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow $(SIDE_BY_SIDE)

bench: install  ## Time everything that users call, beside its yardstick.
	$(BIN)/python benchmarks/bench.py data/bench

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# PySODMetrics and learn2learn are references for tests. They come without their requirements, which would hold NumPy
# back. learn2learn does not install on Python 3.11, so the three files of its MAML are taken from its source archive.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,detr,onnx,ray,viz]'
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps pysodmetrics
	$(BIN)/pip download --quiet --no-deps --dest .venv learn2learn==0.2.0
	tar -xzf .venv/learn2learn-0.2.0.tar.gz -C .venv/lib/python*/site-packages --strip-components=1 \
		$(addprefix learn2learn-0.2.0/learn2learn/,algorithms/maml.py algorithms/base_learner.py utils/__init__.py)
	touch $@
