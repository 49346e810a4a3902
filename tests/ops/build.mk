# SPDX-License-Identifier: MIT
NATIVE_TESTS += $(call program,tests/ops/builder,tests/ops/builder.c,-lm)
$(call obj,tests/ops/builder.c): FLAGS += -Wno-missing-field-initializers
NATIVE_TESTS += $(call internal_program,tests/ops/older_module,tests/ops/older_module.c)
NATIVE_TESTS += $(call program,tests/ops/optimizer,tests/ops/optimizer.c,-lm)
NATIVE_TESTS += $(call program,tests/ops/arranging,tests/ops/arranging.c)
NATIVE_TESTS += $(call program,tests/ops/recurrent,tests/ops/recurrent.c,-lm)
