# SPDX-License-Identifier: MIT
# As for the runtime, each program runs natively, and in the VM as an ordinary user.

COLLECTIVE_TESTS := $(foreach name,results ordering failure, \
	$(call program,tests/collective/$(name),tests/collective/$(name).c,-lm))

NATIVE_TESTS += $(COLLECTIVE_TESTS)
VM_USER_TESTS += $(COLLECTIVE_TESTS)

# For test_check.py
PYTEST_NEEDS += $(call program,tests/collective/mistakes,tests/collective/mistakes.c) \
	$(call program,examples/all_reduce,Documentation/examples/all_reduce.c)
