# SPDX-License-Identifier: MIT

# $(call compute_tests,NAMES,OTHER SOURCES[,SUFFIX])
compute_tests = $(foreach name,$1,$(call internal_program,tests/compute/$(name)$3, \
	$(patsubst %,tests/compute/%.c,$(name) $2 rig)))
NATIVE_TESTS += $(call compute_tests,elementwise axes gradients descriptions)
NATIVE_TESTS += $(call compute_tests,matmul conv attention integer,product conv_cases)

# Few machines have AVX-512, so its source is also tested without its instructions.
ifneq ($(filter %_avx512.c,$(LIB_SOURCES)),)
sixteen_lanes := sixteen_lanes sixteen_lanes_product sixteen_lanes_integer
NATIVE_TESTS += $(call compute_tests,elementwise axes gradients,$(sixteen_lanes),-16-lanes)
NATIVE_TESTS += $(call compute_tests,matmul conv attention integer, \
	product conv_cases $(sixteen_lanes),-16-lanes)
# The same for AVX2 with VNNI.
NATIVE_TESTS += $(call compute_tests,integer,product conv_cases vnni,-vnni)
$(call obj,$(patsubst %,tests/compute/%.c,$(sixteen_lanes) vnni)): \
	FLAGS += $(COMPUTE_FLAGS) -O1 -g0
endif

include tests/compute/emulated/targets.mk
