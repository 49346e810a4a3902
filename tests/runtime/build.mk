# SPDX-License-Identifier: MIT
# One source for both back ends: each program runs natively, and in the VM as an ordinary user.

RUNTIME_TESTS := $(foreach name,callback capture context copy event fault graph lifetime memory \
	mempool operator random_programs share stream threads virtual, \
	$(call program,tests/runtime/$(name),tests/runtime/$(name).c,-luring))

NATIVE_TESTS += $(RUNTIME_TESTS)
VM_USER_TESTS += $(RUNTIME_TESTS)
VM_USER_PARAMETERS += devices=2 memory_mb=256

# tests/packaging runs the manual's example, against an installation.
PYTEST_NEEDS += $(call program,examples/streams,Documentation/examples/streams.c)

# test_address_space.py runs these under a limit.
PYTEST_NEEDS += $(call program,tests/runtime/small_program,tests/runtime/small_program.c) \
	$(BUILD)/tests/frontends/acl/acl $(BUILD)/tests/frontends/qaic/qaic

.PHONY: test-asan test-tsan test-sanitizers
SLOW_TESTS += test-asan test-tsan

test-asan: ## the C tests under AddressSanitizer and UndefinedBehaviorSanitizer
	$(MAKE) $(jobs) BUILD=$(BUILD)/asan SANITIZE=address,undefined test-native

# The checker's programs race on purpose, and the tests of arithmetic have one thread.
test-tsan: ## and under ThreadSanitizer
	$(MAKE) $(jobs) BUILD=$(BUILD)/tsan SANITIZE=thread test-native OMIT='check compute'

# Most of the time goes into compiling, so this optimises less, and builds no test of arithmetic.
quick_sanitized = $(MAKE) $(jobs) CFLAGS='-O1 -g1' CXXFLAGS='-O0 -g1' test-native
test-sanitizers: ## most of both, as `make test` runs them
	+$(quick_sanitized) BUILD=$(BUILD)/quick-asan SANITIZE=address,undefined OMIT=compute
	+$(quick_sanitized) BUILD=$(BUILD)/quick-tsan SANITIZE=thread OMIT='check compute'
