# SPDX-License-Identifier: MIT
# Tests and benchmarks. Each target installs what it needs, and then builds in a second make, which
# reads the build.mk files again now that they can see the packages.

KERNELS := 6.12 6.1 newest
jobs = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

run_tests := $(RUN) MAKE='$(MAKE)' python3 tools/make/run_tests.py --logs $(BUILD)/test-logs
native_tests := $(filter-out $(foreach name,$(OMIT),$(BUILD)/tests/$(name)/%),$(NATIVE_TESTS))
calls := $(abspath $(BUILD))/calls
native := --native $(native_tests) $(if $(SANITIZE),,--calls $(calls))
vm = --kernels $1 --vm-root $(VM_ROOT_TESTS) --vm-user $(VM_USER_TESTS) \
	--parameters $(VM_USER_PARAMETERS)
vm_needs := $(VACCEL) $(VM_ROOT_TESTS) $(VM_USER_TESTS)
test_needs := all $(NATIVE_TESTS) $(vm_needs) $(PYTEST_NEEDS)

.PHONY: test test-all test-debug test-native test-vm test-python uncalled bench bench-tables

test: ## the quick tests: native, under sanitizers, in the VM on each kernel, and Python
	tools/setup test
	+$(run_tests) --build='$(jobs) $(test_needs)' $(native) $(call vm,$(KERNELS)) \
		--pytest $(PYTHON) --jobs 2 --marks 'not slow' --targets test-sanitizers

test-all: ## those and the slow ones
	tools/setup test slow
	+$(run_tests) --build='$(jobs) $(test_needs)' $(native) $(call vm,$(KERNELS)) \
		--pytest $(PYTHON) --jobs 2 --targets $(SLOW_TESTS)

test-debug: ## the VM's tests on a kernel with KASAN, UBSAN, lockdep and kmemleak
	tools/setup vm debug
	python3 tools/vm/prepare.py kernel debug
	+$(run_tests) --build='$(jobs) $(vm_needs)' $(call vm,debug) --timeout 3600

test-native: $(native_tests) ## only the C tests on the embedded device; takes SANITIZE, OMIT=compute
	$(run_tests) $(native)

test-vm: $(vm_needs) ## only the VM's tests; takes KERNELS=6.1
	$(run_tests) $(call vm,$(KERNELS))

test-python: all $(PYTEST_NEEDS) ## only pytest; takes ARGS='tests/vm -k stdin'
	$(RUN) $(PYTHON) -m pytest $(or $(ARGS),-m 'not slow')

uncalled: ## the public functions that no test has called; takes ARGS='acl qaicrt'
	$(RUN) $(PYTHON) tools/make/uncalled.py $(calls) $(ARGS)

bench_programs = $(filter $(BUILD)/%,$(BENCHES))
bench_command = $(if $(filter %.py,$1),$(PYTHON),$(if $(filter $1,$(bench_programs)),,$(MAKE))) $1

bench: ## speed beside OpenBLAS, onnxruntime and PoCL; BENCHES= chooses
	tools/setup bench
	$(MAKE) $(jobs) all $(bench_programs) $(BENCH_NEEDS)
	rm -f $(BUILD)/bench.jsonl
	status=0; $(foreach bench,$(BENCHES),start=$$(date +%s); \
		$(RUN) $(call bench_command,$(bench)) || status=1; \
		echo "$(bench) took $$(($$(date +%s) - start)) s";) exit $$status

bench-tables: ## put the figures of the last `make bench` into the manual
	$(PYTHON) tools/bench/plot.py $(BUILD)/bench.jsonl Documentation/images/models.svg
	$(PYTHON) tools/bench/tables.py Documentation/performance.rst $(BUILD)/bench.jsonl
