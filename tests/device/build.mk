# SPDX-License-Identifier: MIT
# The device from below the runtime, which would never send it most of this.
NATIVE_TESTS += $(foreach name,commands memory scheduler progress faults,$(call \
	internal_program,tests/device/$(name),tests/device/$(name).c tests/device/rig.c))
NATIVE_TESTS += $(call internal_program,tests/device/embedded,tests/device/embedded.c)
