# Images, lock files, generated files and the cluster tests. Included by the Makefile.

.PHONY: lock

# dev.txt is resolved first, for every platform, and the rest are held to it: the images run what the tests ran.
LOCK = $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock'
IMAGE_LOCK = $(LOCK) --constraints requirements/dev.txt

lock: setup ## Bring the lock files in line with pyproject.toml; UPGRADE=1 also moves them to the newest releases
	$(LOCK) $(if $(UPGRADE),--upgrade) pyproject.toml --all-extras --group dev --constraints requirements/pins.in \
		-o requirements/dev.txt
	$(IMAGE_LOCK) $(if $(UPGRADE),--upgrade) requirements/build.in -o requirements/build.txt
	$(IMAGE_LOCK) requirements/operator.in -o requirements/operator.txt
	$(IMAGE_LOCK) pyproject.toml --extra all --excludes requirements/runtime-cpu.excludes \
		-o requirements/runtime-cpu.txt
	$(IMAGE_LOCK) $(if $(UPGRADE),--upgrade) pyproject.toml requirements/runtime-cuda.in --extra all \
		--no-emit-package onnxruntime -o requirements/runtime-cuda.txt
