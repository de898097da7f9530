# Every target sets up what it needs. docs/install.md describes the variables.

ifdef ROS_DISTRO
VENV ?= .venv-ros
WORKSPACE := . ros_ws/install/local_setup.sh &&
else
VENV ?= .venv
endif

ISOLATE ?= scripts/loopback-only
ACTIVATE := . "$(abspath $(VENV))/bin/activate" && $(WORKSPACE)

# Without PYTHON, an existing environment keeps the Python that made it.
PYTHON ?= $(if $(wildcard $(VENV)/bin/python3),$(VENV)/bin/python3,python3)
SET_UP := "$(PYTHON)" scripts/set_up.py "$(VENV)" $(addprefix --extra ,$(EXTRAS)) \
	$(if $(TORCH_INDEX),--torch-index "$(TORCH_INDEX)")

.PHONY: install dev train test test-long test-models lint format
.NOTPARALLEL:

install:
	@$(SET_UP)

dev:
	@$(SET_UP) --extra dev

train: install
	@$(ACTIVATE) exec rl-robot train $(ARGS)

test: dev
	@$(ACTIVATE) exec $(ISOLATE) python -m pytest -m "not long" $(ARGS)

test-long: dev
	@$(ACTIVATE) exec $(ISOLATE) python -m pytest -m long $(ARGS)

test-models: dev
	@$(ACTIVATE) python -c "from rl_robot.nets import pretrained as p; p.DETECTOR.folder(); p.SEGMENTER.folder()"
	@$(ACTIVATE) exec $(ISOLATE) python -m pytest tests/vision/test_pretrained_models.py $(ARGS)

lint: dev
	@$(ACTIVATE) ruff check && ruff format --check && mypy && lint-imports

format: dev
	@$(ACTIVATE) ruff check --fix-only && ruff format
