# SPDX-License-Identifier: MIT
# The macros that a build.mk uses. The head of the Makefile describes them.

CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g

sanitize := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
FLAGS := -D_GNU_SOURCE -Iinclude -Iinclude/uapi -Ilib -Ikmod -Ilib/backend/include -I$(BUILD)/gen \
	-Wall -Wextra -fPIC -fvisibility=hidden -pthread $(sanitize)

# Files from the kernel's source that no binary package has. The test harness is among them.
KERNEL_TOOLS := $(CACHE)/kernel-tools/unpacked

silent := $(findstring s,$(firstword -$(MAKEFLAGS)))
say = mkdir -p $(@D)$(if $(silent)$(V),, && printf '  %-7s %s\n' $1 $@)

obj = $(patsubst %,$(BUILD)/obj/%.o,$(basename $1))

# The library is found relative to the output, so that the tree works wherever it is moved.
use_library = -L$(BUILD)/lib -lvaccelrt \
	-Wl,-rpath,'$$ORIGIN'/$(shell realpath -m --relative-to=$(@D) $(BUILD)/lib)

# $(call link_rule,OUTPUT,SOURCES,PREREQUISITES,ARGUMENTS)
define link_rule
OBJECTS += $(call obj,$2)
$1: $(call obj,$2) $3
	$$(call say,LD)
	$(if $(filter %.cpp,$2),$$(CXX),$$(CC)) -pthread $(sanitize) $$(LDFLAGS) -o $$@ \
		$$(filter %.o,$$^) -Wl,--as-needed $4
endef
link = $(eval $(call link_rule,$1,$2,$3,$4))$1

# $(call soname_rule,LINK): LINK -> LINK.SOVERSION -> LINK.VERSION
define soname_rule
$1: $1.$(VERSION)
	ln -sf $$(<F) $$@.$(SOVERSION)
	ln -sf $$(@F).$(SOVERSION) $$@
endef
shared = $(eval $(call link_rule,$1.$(VERSION),$2,$3,-shared \
	-Xlinker -soname=$(notdir $1).$(SOVERSION) $4))$(eval $(call soname_rule,$1))$1

program = $(call link,$(BUILD)/$1,$2,$(LIBRARY),$3 $$(use_library))
internal_program = $(call link,$(BUILD)/$1,$2,$(ARCHIVE),$(ARCHIVE) $3 $$(LIB_LIBS))
plain_program = $(call link,$(BUILD)/$1,$2,,$3)
library = $(call shared,$(BUILD)/lib/lib$1.so,$2,$(LIBRARY),$3 $$(use_library))
plugin = $(call program,$1,$2,-shared $3)
