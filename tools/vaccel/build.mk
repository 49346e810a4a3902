# SPDX-License-Identifier: MIT
ALL += $(call program,bin/vaccel,$(wildcard tools/vaccel/*.c) lib/observers/common/support.c,-ljansson -lm)

$(call obj,tools/vaccel/main.c): FLAGS += -DVACCEL_COMMAND_VERSION='"$(VERSION)"'
$(call obj,tools/vaccel/main.c): Makefile
