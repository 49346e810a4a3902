# SPDX-License-Identifier: MIT
# The native Python interface: the package vaccelrt, and its C module vaccelrt._native.

native_sources := $(wildcard lib/frontends/native/module/*.c)
$(call obj,$(native_sources)): FLAGS += -DPy_LIMITED_API=0x030b0000 -isystem $(python_include)
$(call obj,$(native_sources)): lib/frontends/native/build.mk

PYTHON_MODULES += $(call plugin,python/vaccelrt/_native.abi3.so,$(native_sources),$\
	$$(call python_run_path,lib))
PYTHON_FILES += $(VACCEL):vaccelrt/bin/vaccel include/vaccel:vaccelrt/include/vaccel \
	include/uapi/linux:vaccelrt/include/linux \
	$(foreach path,tools/vm kmod include/uapi,$(path):vaccelrt/share/vaccel/$(path))
