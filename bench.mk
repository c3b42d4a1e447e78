# Both targets take ARGS; `make bench ARGS=--help` lists the filters.
.PHONY: bench bench-gpu

BENCH_INSTALLED := $(VENV)/.bench-installed

bench: $(BENCH_INSTALLED) ## Compare jitney with mosec, Triton, TorchServe and LitServe
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: $(BENCH_INSTALLED) ## The same, with the models on CUDA
	$(BIN)/python -m benchmarks --device cuda $(ARGS)

$(BENCH_INSTALLED): benchmarks/requirements.txt | setup
	$(BIN)/pip install --quiet --requirement $<
	touch $@
