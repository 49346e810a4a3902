# SPDX-License-Identifier: MIT
# The code paths that this machine may lack, on their real instructions in an emulator.

arithmetic := $(filter kmod/device/compute/%,$(LIB_SOURCES))
emulated := tests/compute/emulated
.PHONY: test-neon test-avx512

ifdef EMULATOR
$(call obj,tests/compute/rig.c): FLAGS += -DFIRST_ISA=VACCEL_ISA_NEON
test-neon: $(foreach name,elementwise axes matmul conv attention integer, \
	$(call plain_program,$(emulated)/$(name), \
		$(patsubst %,tests/compute/%.c,$(name) product conv_cases rig) $(arithmetic) \
		lib/runtime/tensor.c lib/runtime/error.c,-lm))
	for test in $^; do $(EMULATOR) $$test || status=1; done; exit $$status
else
SLOW_TESTS += test-neon
test-neon: ## the tests of arithmetic on NEON, in QEMU
	+$(MAKE) BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc LDFLAGS=-static EMULATOR=qemu-aarch64 $@
endif

ifneq ($(filter %_avx512.c,$(LIB_SOURCES)),)
SLOW_TESTS += test-avx512
OBJECTS += $(call obj,$(emulated)/avx512.c $(emulated)/metal.c)
$(call obj,$(emulated)/metal.c): FLAGS += -ffreestanding
on_metal := $(emulated)/avx512.c $(emulated)/metal.c $(arithmetic)
test-avx512: $(call obj,$(on_metal)) ## AVX-512 and VNNI against AVX2, in Bochs
	CC="$(CC)" $(emulated)/run-bochs $(BUILD)/$(emulated) $^
endif
