# SPDX-License-Identifier: MIT
# The driver's tests, by kselftest's conventions:
#   make -C tests/kselftest install INSTALL_PATH=DIR
#   sudo VACCEL_MODULE=/path/to/vaccel.ko DIR/run_kselftest.sh
# OUTPUT is where they are built. SELFTESTS is a kernel's tools/testing/selftests; by default the
# few files that are needed are fetched from Debian's source.

top := $(abspath ../..)
fetched := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vaccel/kernel-tools/tools/testing/selftests
SELFTESTS ?= $(fetched)
OUTPUT ?= $(top)/build/kselftest

shared := client exporters system
TEST_GEN_PROGS := $(filter-out $(shared),$(basename $(sort $(wildcard *.c))))
EXTRA_CLEAN := $(shared:%=$(OUTPUT)/%.o)
OVERRIDE_TARGETS := 1

include $(SELFTESTS)/lib.mk

$(fetched)/lib.mk:
	python3 -B $(top)/tools/vm/prepare.py tools

# The harness's macros pass arguments that a test may not use, and compare mixed signs.
flags := -std=gnu11 -D_GNU_SOURCE= -O2 -g -Wall -Wextra -Wno-unused-parameter -Wno-sign-compare \
	-Wno-missing-field-initializers -Wno-psabi -pthread \
	-I$(top)/include/uapi -I$(top)/tests -isystem $(SELFTESTS)
headers := $(wildcard *.h mock/*.h ../harness.h $(top)/include/uapi/linux/*.h)

$(OUTPUT)/%.o: %.c $(headers)
	mkdir -p $(@D)
	$(CC) $(flags) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(TEST_GEN_PROGS): %: %.o $(shared:%=$(OUTPUT)/%.o)
	$(CC) -pthread $(LDFLAGS) $^ -o $@

EXTRA_CLEAN += $(TEST_GEN_PROGS:%=%.o)

# What the Makefile of a kernel's selftests adds to one collection: the runner and its list.
# What is unchanged is left alone, since a VM may be running it.
define INSTALL_RULE
	printf 'vaccel:%s\n' $(notdir $(TEST_GEN_PROGS)) >$(OUTPUT)/kselftest-list.txt
	install -CD -t '$(INSTALL_PATH)/vaccel' $(TEST_GEN_PROGS)
	install -CD -t '$(INSTALL_PATH)/kselftest' $(SELFTESTS)/kselftest/*.*
	install -C -m 644 config settings '$(INSTALL_PATH)/vaccel'
	install -C -m 644 $(OUTPUT)/kselftest-list.txt '$(INSTALL_PATH)'
	install -C $(SELFTESTS)/run_kselftest.sh '$(INSTALL_PATH)'
endef
