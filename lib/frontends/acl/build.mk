# SPDX-License-Identifier: MIT
acl_sources := $(call find,lib/frontends/acl,*.c)
ACL_LIBRARY := $(call library,ascendcl,$(acl_sources),-ljansson -lm \
	-Xlinker --version-script=tools/make/ascendcl.map)
$(ACL_LIBRARY).$(VERSION): tools/make/ascendcl.map
ACL_FLAGS := -Ilib/frontends/acl/include

$(call obj,$(acl_sources)): FLAGS += $(ACL_FLAGS) -fno-plt

# The vendor splits the same calls over further libraries, which programs name when they link.
acl_aliases := $(patsubst %,$(BUILD)/lib/libacl_%.so,cblas op_compiler)
$(acl_aliases):
	$(call say,GEN)
	echo 'INPUT(-lascendcl)' >$@

ALL += $(ACL_LIBRARY) $(acl_aliases) $(call pkg_config,vaccel-acl,lib/frontends/acl)
acl_headers := $(call find,lib/frontends/acl/include,*.h)
acl_module := $(call cffi_module,acl/_c,lib/frontends/acl/include,$(acl_headers),-lascendcl)
$(acl_module): $(ACL_LIBRARY)
PYTHON_MODULES += $(acl_module)
PYTHON_LIBRARIES += ascendcl
PYTHON_FILES += lib/frontends/acl/include/acl:vaccelrt/include/acl \
	$(foreach alias,$(acl_aliases),$(alias):vaccelrt/lib/$(notdir $(alias)))
