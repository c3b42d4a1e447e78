# bench and bench-gpu take ARGS; `make bench ARGS=--help` lists the filters.
.PHONY: bench bench-gpu bench-precision

BENCH_INSTALLED := $(VENV)/.bench-installed

bench: $(BENCH_INSTALLED) ## Compare jitney with mosec, Triton, TorchServe and LitServe
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: $(BENCH_INSTALLED) ## The same, with the models on CUDA
	$(BIN)/python -m benchmarks --device cuda $(ARGS)

bench-precision: setup ## Measure what each lower precision loses
	$(BIN)/python -m benchmarks.precision

$(BENCH_INSTALLED): benchmarks/requirements.txt | setup
	$(BIN)/pip install --quiet --requirement $<
	touch $@
