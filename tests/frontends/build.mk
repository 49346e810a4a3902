# SPDX-License-Identifier: MIT
small_models := $(BUILD)/tests/frontends/models
$(small_models)/made: tests/frontends/small_models.py
	$(call say,GEN)
	$(PYTHON) $< $(@D)
	touch $@

# These use the vendors' interfaces alone, and run on both back ends.
vendor_sources := $(wildcard tests/frontends/acl/*.c tests/frontends/qaic/*.cpp)
vendor_tests := \
	$(call program,tests/frontends/acl/acl,$(filter %.c,$(vendor_sources)),-lascendcl) \
	$(call program,tests/frontends/qaic/qaic,$(filter %.cpp,$(vendor_sources)) \
		tests/record_calls.cpp,-lascendcl -rdynamic)
$(vendor_tests): $(ACL_LIBRARY) | $(small_models)/made
$(call obj,$(vendor_sources)): FLAGS += $(ACL_FLAGS) $(QAIC_FLAGS) \
	-DMODELS='"$(abspath $(small_models))"'
# For record_calls.cpp. A sanitizer would make its hook very slow.
$(call obj,$(filter %.cpp,$(vendor_sources))): FLAGS += \
	$(if $(SANITIZE),,-finstrument-functions -fvisibility=default)

NATIVE_TESTS += $(vendor_tests)
VM_USER_TESTS += $(vendor_tests)
PYTEST_NEEDS += $(small_models)/made
