# SPDX-License-Identifier: MIT
# The native Python interface: the package vaccelrt. Its module _c offers all of include/vaccel.

PYTHON_MODULES += $(call python_module,vaccelrt/_native,$(wildcard lib/frontends/native/module/*.c)) \
	$(call cffi_module,vaccelrt/_c,include,$(wildcard include/vaccel/*.h))
PYTHON_FILES += $(VACCEL):vaccelrt/bin/vaccel include/vaccel:vaccelrt/include/vaccel \
	include/uapi/linux:vaccelrt/include/linux \
	$(foreach path,tools/vm kmod include/uapi,$(path):vaccelrt/share/vaccel/$(path))
