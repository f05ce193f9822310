# A thin wrapper over CMake. BUILD names the build folder; CMAKE_FLAGS goes to CMake; GPU_ARCHITECTURES=61,86 builds for
# just those cards.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
override CMAKE_FLAGS += $(if $(GPU_ARCHITECTURES),-DGPU_ARCHITECTURES=$(GPU_ARCHITECTURES))

.PHONY: all demo test install uninstall deb wheel lint fuzz bench gpu-bundle gpu-check clean with-tests

all:
	@scripts/packages check build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS) --target lockstep library spirals installable
	@echo "Built $(BUILD)/lockstep and $(BUILD)/liblockstep.so"
	@cat $(BUILD)/summary.txt

with-tests:
	@scripts/packages install build test
	@cmake -S . -B $(BUILD) --log-level=WARNING -DLOCKSTEP_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)

demo:
	@scripts/packages install build
	@$(MAKE) all
	@scripts/demo $(BUILD)/lockstep $(BUILD)/demo

test: with-tests
	@cd $(BUILD) && ctest --no-tests=error --output-on-failure --parallel 2

# A shell leaves the ~ in PREFIX=~/.local. The prefix goes through the environment, since it may hold any character.
install: export prefix = $(if $(filter ~ ~/%,$(firstword $(PREFIX))),$(subst ^~,$(HOME),^$(PREFIX)),$(PREFIX))
install: all
	@cmake --install $(BUILD) --prefix "$$prefix"

uninstall:
	@packaging/uninstall $(BUILD)/install_manifest.txt

deb:
	@scripts/packages install build deb
	@CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) packaging/deb $(BUILD)-deb $(BUILD)/dist $(CMAKE_FLAGS)

wheel:
	@scripts/packages install build wheel
	@CMAKE_ARGS="$(CMAKE_FLAGS)" scripts/wheel $(BUILD)/wheel $(BUILD)/dist

lint:
	@scripts/packages install build test lint
	@cmake -S . -B $(BUILD) --log-level=WARNING -DLOCKSTEP_TESTS=ON $(CMAKE_FLAGS)
	@scripts/lint $(BUILD)

fuzz:
	@scripts/packages install build fuzz
	@cmake -S . -B $(BUILD)-fuzz --log-level=WARNING -C tests/fuzz/options.cmake $(CMAKE_FLAGS)
	@cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target lockstep-fuzz
	@LOCKSTEP_BUILD=$(BUILD)-fuzz python3 -B tests/fuzz/run.py $(FUZZ_FLAGS)

bench: with-tests
	@scripts/packages install bench
	@cmake --build $(BUILD) --parallel $(JOBS) --target bench-kernels
	@peers=$$(scripts/python-environment) && $$peers/bin/python bench/run.py $(BUILD)

gpu-bundle:
	@scripts/packages install build test
	@cmake -S . -B $(BUILD) --log-level=WARNING -DLOCKSTEP_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS) --target lockstep library unit-kernels bench-gpu-kernels
	@tests/gpu/bundle $(BUILD) $(BUILD)/gpu-bundle

gpu-check: gpu-bundle
	@$(BUILD)/gpu-bundle/check $(BUILD)/gpu-report.md

clean:
	rm -rf $(BUILD) $(BUILD)-deb $(BUILD)-fuzz
