PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: train test test-extended lint format bench figures

train: $(READY)  ## Learn SMAX 3m
	$(BIN)/unsr train --config=unsr --env-config=smax with env_args.map_name=3m \
		t_max=100000 test_interval=10000 test_nepisode=64 epsilon_anneal_time=20000

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal

test-extended: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m extended

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(READY)  ## Peers come from PYMARL2_PATH and PYMARL3_PATH; ONLY names some sections
	$(BIN)/python -m benchmarks $(ONLY)

figures: $(READY)  ## Redraw docs/results.md's reports, in results/reports, from the committed curves
	for curves in docs/curves/*.csv; do \
		$(BIN)/unsr report $$curves --out results/reports/$$(basename $$curves .csv) || exit; done
	$(BIN)/unsr report docs/curves/smax_main.csv docs/curves/smax_hard.csv --out results/reports/five_maps
	$(BIN)/unsr report docs/curves/smax_main.csv docs/curves/smax_ablations.csv --out results/reports/family
	cp results/reports/five_maps/curves/*.png results/reports/five_maps/aggregate.png docs/pictures
	cp results/reports/smax_transfer/curves/10m_vs_11m.png docs/pictures
	for map in 2s3z smacv2_5_units; do \
		cp results/reports/family/curves/$$map.png docs/pictures/ablations_$$map.png || exit; done

# PyPI's torch brings several GB of CUDA. Without a GPU, try PyTorch's own CPU build first.
$(READY): pyproject.toml setup.py .python-version
	$(PYTHON) -m venv $(VENV)
	-nvidia-smi -L >/dev/null 2>&1 \
		|| $(BIN)/pip install -q --no-deps --index-url https://download.pytorch.org/whl/cpu torch
	$(BIN)/pip install -q -e '.[smax,study,tensorboard,dev]'
	touch $@
