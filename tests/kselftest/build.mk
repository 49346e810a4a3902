# SPDX-License-Identifier: MIT
# The driver's own tests. The Makefile beside this builds and installs them. They need only the C
# library, so that they cross-compile.

kselftest_shared := $(addprefix tests/kselftest/,client.c exporters.c system.c)
kselftest_sources := $(filter-out $(kselftest_shared),$(sort $(wildcard tests/kselftest/*.c)))

# For lint, and for other tests that use these files.
OBJECTS += $(call obj,$(kselftest_shared) $(kselftest_sources))
$(call obj,$(wildcard tests/kselftest/*.c)): FLAGS += -Wno-missing-field-initializers \
	-Wno-missing-prototypes -Wno-psabi

KSELFTESTS := $(kselftest_sources:tests/kselftest/%.c=$(BUILD)/kselftest/installed/vaccel/%)
VM_ROOT_TESTS += $(KSELFTESTS)
PYTEST_NEEDS += kselftests

SLOW_TESTS += fuzz-driver test-arm64

.PHONY: kselftests fuzz-driver test-arm64
$(KSELFTESTS): kselftests ;
kselftests: | $(KERNEL_TOOLS)
	$(MAKE) -s -C tests/kselftest install OUTPUT=$(abspath $(BUILD))/kselftest \
		INSTALL_PATH=$(abspath $(BUILD))/kselftest/installed

fuzz-driver: $(VACCEL) kselftests ## fuzz ioctls and rings in the VM; takes SEED
	for kernel in $(KERNELS); do \
		FUZZ_SEED=$(SEED) FUZZ_ROUNDS=30 $(VACCEL) vm --kernel $$kernel --no-load --parallel \
			--timeout 3000 -- $(BUILD)/kselftest/fuzz || exit; \
	done

test-arm64: $(VACCEL) ## the driver's tests on an emulated arm64 machine
	$(MAKE) BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc LDFLAGS=-static kselftests
	$(VACCEL) vm --arch arm64 --modprobe vgem --build-module tests/kselftest/mock \
		--no-load --timeout 3000 -- \
		/run/vaccel/busybox sh -c 'for test; do $$test || status=1; done; exit $$status' \
		sh $(KSELFTESTS:$(BUILD)/%=$(BUILD)/arm64/%)
