# SPDX-License-Identifier: MIT
# `make python` assembles $(BUILD)/python, which is also what the wheel holds. It is made of links,
# so an edit to a source shows at once. Each front end's python/ folder is laid over it, so a file
# there has the path that it is imported by. A front end's build.mk may add more:
#   PYTHON_FILES += SOURCE:PLACE      a file or a directory; SOURCE is built first, if it has a rule
#   PYTHON_LIBRARIES += NAME          one from $(call library,NAME,...)
#   PYTHON_MODULES += FILE            an extension module: see macros.mk
# vaccelrt/ is a prefix laid out like $(BUILD), with bin, lib, include and share. So relative run
# paths hold, and every front end finds the one vaccelrt/lib/libvaccelrt.so.$(SOVERSION).

python_tree := $(BUILD)/python
python_libraries := $(patsubst %,$(python_tree)/vaccelrt/lib/lib%.so,vaccelrt $(PYTHON_LIBRARIES))

# A wheel cannot hold links, and a copy would be a second runtime: the linker gets a script.
$(python_libraries): $(python_tree)/vaccelrt/lib/%: $(BUILD)/lib/%
	$(call say,GEN)
	ln -sfr $< $@.$(SOVERSION)
	echo 'INPUT($*.$(SOVERSION))' >$@

python_pkg_config := $(patsubst %,$(python_tree)/vaccelrt/lib/pkgconfig/%.pc, \
	vaccelrt vaccel-acl vaccel-qaic)
$(python_pkg_config): $(python_tree)/vaccelrt/%: $(BUILD)/%
	$(call say,GEN)
	sed -e 's|^libdir=.*|libdir=$${pcfiledir}/..|' -e 's| -I$${includedir}/uapi||' \
		-e 's|^includedir=.*|includedir=$${pcfiledir}/../../include|' $< >$@

python_sources = $(foreach pair,$(PYTHON_FILES),$(firstword $(subst :, ,$(pair))))

.PHONY: python python-sources
python-sources:
	mkdir -p $(python_tree)
	cp -Rsf $(abspath $(wildcard lib/frontends/*/python/*)) $(python_tree)

python: python-sources $(PYTHON_MODULES) $(python_libraries) $(python_pkg_config)
python: $$(python_sources) ## the Python packages, in build/python
	for pair in $(PYTHON_FILES); do \
		source=$$(realpath -s $${pair%:*}) place=$(python_tree)/$${pair#*:}; \
		mkdir -p $${place%/*} && cp -RLsfT "$$source" $$place || exit; \
	done
	find $(python_tree) -xtype l -delete -o -path '*/__pycache__/*' -type l -delete

PYTEST_NEEDS += python
BENCH_NEEDS += python
