# SPDX-License-Identifier: MIT
# These run on both back ends, and turn the checker on for themselves.
check_tests := $(foreach name,corpus_native corpus_acl front_end graph_oracle graphs operators signals reuse, \
	$(call program,tests/check/$(name),tests/check/$(name).c,-lascendcl -ljansson))
$(check_tests): $(ACL_LIBRARY) | $(BUILD)/tests/frontends/models/made
$(call obj,tests/check/corpus_acl.c): FLAGS += $(ACL_FLAGS) \
	-DMODELS='"$(abspath $(BUILD))/tests/frontends/models"'

NATIVE_TESTS += $(check_tests) $(call program,tests/check/oracle,tests/check/oracle.c,-ljansson) \
	$(call program,tests/check/growth,tests/check/growth.c,-ljansson) \
	$(foreach name,advice_oracle advice_growth, \
		$(call program,tests/check/$(name),tests/check/$(name).c,-ljansson)) \
	$(call plain_program,tests/check/ancestry,tests/check/ancestry.c) \
	$(call internal_program,tests/check/shape,tests/check/shape.c)
VM_USER_TESTS += $(check_tests)

PYTEST_NEEDS += $(BUILD)/tests/runtime/random_programs \
	$(call program,tests/check/advice_ranks,tests/check/advice_ranks.c)
# Its twenty functions differ only in their line, which is what advice names.
$(call obj,tests/check/advice_oracle.c): FLAGS += -O0
