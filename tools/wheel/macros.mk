# SPDX-License-Identifier: MIT
# What a front end's build.mk needs to build an extension module. `tools/setup python` installs the
# packages that these use.

build_python = $(or $(wildcard $(PYTHON)),python3)
python_include = $(shell $(build_python) -c 'import sysconfig; print(sysconfig.get_path("include"))')
python_flags = -DPy_LIMITED_API=0x030b0000 -isystem $(python_include)
python_run_path = -Wl,-rpath,'$$ORIGIN/../vaccelrt/lib'

# $(call python_module,PACKAGE/NAME,SOURCES[,LIBS]) expands to the file that it builds.
python_module = $(eval $(call obj,$2): FLAGS += $$(python_flags))$\
	$(call plugin,python/$1.abi3.so,$2,$3 $$(python_run_path))

# $(call cffi_module,PACKAGE/NAME,DIRECTORY,HEADERS[,LIBS]) is the same for a module that offers all
# that HEADERS declare. They lie under the include directory DIRECTORY.
define cffi_rule
$(BUILD)/gen/$1.c: $3 $(wildcard include/uapi/linux/*.h) tools/wheel/declare.py
	$$(call say,GEN)
	$$(build_python) -B tools/wheel/declare.py '$$(CC) -I$2 -Iinclude/uapi' $(subst /,.,$1) $$@ \
		$(patsubst $2/%,%,$3)
$(call obj,$(BUILD)/gen/$1.c): FLAGS += -I$2 -w -O1 -g0
endef
cffi_module = $(eval $(cffi_rule))$(call python_module,$1,$(BUILD)/gen/$1.c,$4)
