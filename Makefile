PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench resemblyzer

demo: .venv/installed
	$(BIN)/fgmm demo $(if $(DATA),--data_folder "$$DATA")

# The tests' inputs are small, so a process for each core is twice as fast as torch's threads.
test: .venv/installed
	$(BIN)/python -m compileall -q fgmm_plugin recipes
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/pip install -q -e ".[bench]"
	$(BIN)/python -m benchmarks $(if $(DATA),--librispeech "$$DATA")

# Resemblyzer's own requirements need a compiler and an old setuptools; the extra has wheels in their place.
resemblyzer: .venv/installed
	$(BIN)/pip install -q -e ".[resemblyzer]"
	$(BIN)/pip install -q --no-deps resemblyzer

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[test,lint,wav2vec2]"
	touch $@
