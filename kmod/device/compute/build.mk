# SPDX-License-Identifier: MIT
# A file's name chooses its instructions, as in kmod/Kbuild.

compute := $(BUILD)/obj/kmod/device/compute
# Vectors never cross a file's edge, so notes on how they would are beside the point.
COMPUTE_FLAGS := -fno-strict-aliasing -ffp-contract=off -fno-math-errno -Wno-psabi
AVX2_FLAGS := -mavx2 -mfma -mf16c

$(compute)/%.o: FLAGS += $(COMPUTE_FLAGS) -Wno-unused-parameter
$(compute)/%_avx2.o: FLAGS += $(AVX2_FLAGS)
$(compute)/%_avx512.o: FLAGS += $(AVX2_FLAGS) -mavx512f

ifeq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
LIB_SOURCES := $(filter-out %_avx2.c %_avx512.c,$(LIB_SOURCES))
else
LIB_SOURCES := $(filter-out %_neon.c,$(LIB_SOURCES))
endif
