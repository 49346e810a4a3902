# SPDX-License-Identifier: MIT
# $(call pkg_config,NAME,DIRECTORY) describes a front end in the build tree, from the NAME.pc.in and
# the include/ of its DIRECTORY. It is here because this file is read before the front ends'.
define pkg_config_rule
$(BUILD)/lib/pkgconfig/$1.pc: $2/$1.pc.in Makefile lib/build.mk
	$$(call say,GEN)
	sed -e 's|@VERSION@|$(VERSION)|' -e 's|@LIBDIR@|$(abspath $(BUILD))/lib|' \
		-e 's|@INCLUDEDIR@|$(abspath $(BUILD))/include|' \
		-e '/^Libs/s|$$$$| -Wl,-rpath,$$$${libdir}|' $$< >$$@
endef
pkg_config = $(eval $(call pkg_config_rule,$1,$2))$(BUILD)/lib/pkgconfig/$1.pc

# Links make $(BUILD)/include what an installation has, for pkg-config and `vaccel env`.
public_headers := $(wildcard include/vaccel include/uapi/linux lib/frontends/acl/include/* \
	lib/frontends/qaic/include/*)
header_links := $(addprefix $(BUILD)/include/,$(notdir $(public_headers)))
$(header_links):
	$(call say,GEN)
	ln -sfT $(abspath $(filter %/$(@F),$(public_headers))) $@
ALL += $(header_links)
