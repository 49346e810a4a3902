# SPDX-License-Identifier: MIT
VM_ROOT_TESTS += $(call internal_program,tests/backend/kernel,tests/backend/kernel.c \
	tests/kselftest/system.c)

VM_ROOT_TESTS += $(call internal_program,tests/backend/transport,tests/backend/transport.c \
	tests/kselftest/system.c)
VM_ROOT_TESTS += $(call program,tests/backend/implicit_sync,tests/backend/implicit_sync.c \
	tests/kselftest/system.c tests/kselftest/exporters.c)

NATIVE_TESTS += $(call internal_program,tests/backend/fallback,tests/backend/fallback.c)

batch_test := $(call program,tests/backend/batch,tests/backend/batch.c)
NATIVE_TESTS += $(batch_test)
VM_USER_TESTS += $(batch_test)
