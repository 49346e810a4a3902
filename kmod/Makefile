# SPDX-License-Identifier: GPL-2.0-only OR MIT
# `make -C kmod` builds vaccel.ko for the running kernel, or for the build tree or headers in KDIR.
# The rules are in Kbuild.

KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: modules modules_install clean
modules modules_install clean:
	$(if $(wildcard $(KDIR)/Makefile),,$(error $(KDIR) has no kernel headers: install them, or set KDIR))
	$(MAKE) -C $(KDIR) M=$(CURDIR) $@
