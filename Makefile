PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCE := $(wildcard calib render augment height samples cli.py py.typed)

.PHONY: demo test lint types docs clean

# The main job on the built-in scan. The result is in build/demo/shards.
demo: $(VENV)/core.installed
	mkdir -p build/demo
	cd build/demo && "$(BIN)/augment" render --interp 18 --overwrite

test: $(VENV)/dev.installed
	"$(BIN)/pytest" -n 2

lint: $(VENV)/dev.installed types
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

docs: $(VENV)/core.installed
	"$(BIN)/python" docs/commands.py
	"$(BIN)/python" docs/picture.py

# mypy finds the folders under their installed name through these links.
types:
	mkdir -p build/types/kilopose
	$(foreach name,$(SOURCE),ln -sfn ../../../$(name) build/types/kilopose/$(name);)

clean:
	rm -rf build dist *.egg-info

$(VENV)/core.installed: pyproject.toml
	test -x "$(BIN)/python" || $(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -m pip install --quiet -e .
	touch $@

$(VENV)/dev.installed: $(VENV)/core.installed
	"$(BIN)/python" -m pip install --quiet -e ".[dev]"
	touch $@
