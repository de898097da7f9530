# Every target sets up what it needs. docs/install.md describes the variables.

ifdef ROS_DISTRO
VENV ?= .venv-ros
WORKSPACE := . ros_ws/install/local_setup.sh &&
else
VENV ?= .venv
endif

ISOLATE ?= scripts/loopback-only
ACTIVATE := . "$(abspath $(VENV))/bin/activate" && $(WORKSPACE)
PYTEST := $(ACTIVATE) exec $(ISOLATE) python -m pytest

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

# The graph's tests run in real time, so they have the machine to themselves.
# The tests start hundreds of processes, and some machines forbid them to cache bytecode.
test: dev
	@$(ACTIVATE) python -m compileall -q ros_ws/src/rl_robot/rl_robot
ifdef ARGS
	@$(PYTEST) -m "not long" $(ARGS)
else
	@export OMP_NUM_THREADS=1 && $(PYTEST) -m "not long" --ignore tests/graph -n 2 --dist loadfile
	@$(PYTEST) -m "not long" tests/graph
endif

test-long: dev
	@$(PYTEST) -m long $(ARGS)

test-models: dev
	@$(ACTIVATE) python -c "from rl_robot.nets import pretrained as p; p.DETECTOR.folder(); p.SEGMENTER.folder()"
	@$(PYTEST) tests/vision/test_pretrained_models.py $(ARGS)

lint: dev
	@$(ACTIVATE) ruff check && ruff format --check && mypy && lint-imports

format: dev
	@$(ACTIVATE) ruff check --fix-only && ruff format
