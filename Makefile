# SPDX-License-Identifier: MIT
#
# `make help` lists the targets. On the command line:
#   BUILD=DIR       where output goes: build/, or build/address-undefined/ and so on with SANITIZE
#   SANITIZE=LIST   what -fsanitize= takes: address,undefined or thread
#   V=1             show the commands
#   CC, CXX, CFLAGS, CXXFLAGS, CPPFLAGS and LDFLAGS, as usual
#
# Every build.mk in the tree is included here, so its paths start at the top of the tree. These
# macros write the rules for .c and .cpp SOURCES, and expand to the file that they build:
#   $(call program,NAME,SOURCES[,LIBS])           $(BUILD)/NAME, linked with libvaccelrt.so
#   $(call internal_program,NAME,SOURCES[,LIBS])  the same with $(ARCHIVE): no symbol is hidden,
#                                                 and only the objects that it uses must link
#   $(call plain_program,NAME,SOURCES[,LIBS])     the same with neither
#   $(call library,NAME,SOURCES[,LIBS])           $(BUILD)/lib/libNAME.so, with a versioned soname
#   $(call plugin,NAME,SOURCES[,LIBS])            $(BUILD)/NAME, a shared object for dlopen()
#   $(call obj,SOURCES)                           their objects
# For example:
#   NATIVE_TESTS += $(call program,tests/runtime/event,tests/runtime/event.c,-lm)
#   $(call obj,kmod/device/compute/avx2.c): FLAGS += -mavx2
#
# A build.mk appends to:
#   ALL             what plain `make` builds: C only, nothing that needs Python or a framework
#   LIB_SOURCES     libvaccelrt: already every .c under kmod/device and lib/{runtime,backend,
#                   ops,model,observers}; filter out what another architecture cannot compile
#   LIB_LIBS        the libraries that it links
#   GENERATED       headers to make before anything compiles; $(BUILD)/gen is on the include path
#   NATIVE_TESTS    TAP programs, run from the top of the tree on the embedded device
#   VM_ROOT_TESTS   TAP programs, run as root in the VM on each kernel, each loads $VACCEL_MODULE
#                   with the parameters that it needs
#   VM_USER_TESTS   TAP programs, run there as an ordinary user with VACCEL_BACKEND=kernel and 8 MiB
#                   of locked memory; VM_USER_PARAMETERS are the module's parameters for them
#   PYTEST_NEEDS    what to build before pytest runs, with $(BUILD)/python on PYTHONPATH
#   SLOW_TESTS      phony targets for `make test-all`, each counted as one test
#   BENCHES         programs, .py scripts or phony targets for `make bench`
#   BENCH_NEEDS     what to build before those run
#
# It may use $(LIBRARY), $(ARCHIVE), $(VACCEL), $(VERSION), $(CACHE) for downloads, $(PYTHON),
# $(MODELS)/NAME.onnx as a prerequisite (see tools/models/), $(RUN) before a command to give it the
# environment of a test, and $(call say,VERB) as the first line of a recipe.

VERSION := 0.1.0
SOVERSION := 0

comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vaccel
PYTHON := $(CACHE)/venv/bin/python
MODELS := $(CACHE)/models
LIBRARY := $(BUILD)/lib/libvaccelrt.so
ARCHIVE := $(BUILD)/obj/libvaccelrt-internal.a
VACCEL := $(BUILD)/bin/vaccel
RUN := PATH="$(abspath $(BUILD))/bin:$$PATH" VACCEL_BUILD=$(abspath $(BUILD)) \
	PYTHONPATH=$(abspath $(BUILD))/python:$(CURDIR)/tools/bench

find = $(sort $(if $(wildcard $1),$(shell find $(wildcard $1) -name '$2')))

ALL := $(LIBRARY) $(BUILD)/lib/pkgconfig/vaccelrt.pc
LIB_SOURCES := $(call find,lib/runtime lib/backend lib/ops lib/model lib/observers kmod/device,*.c)
LIB_LIBS := -luring -lprotobuf-c -ljansson -lm
$(foreach list,GENERATED OBJECTS NATIVE_TESTS VM_ROOT_TESTS VM_USER_TESTS VM_USER_PARAMETERS \
	PYTEST_NEEDS SLOW_TESTS BENCHES BENCH_NEEDS,$(eval $(list) :=))

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDEXPANSION:
$(V).SILENT:

include tools/make/macros.mk tools/wheel/macros.mk
include $(call find,Documentation kmod lib tests tools,build.mk)
include tools/make/compile.mk tools/make/library.mk tools/make/test.mk

.PHONY: all setup lint docs clean help

all: $(ALL) ## the library and the vaccel command

setup: ## install the packages that every target needs
	tools/setup

lint: ## check the style of the whole tree
	tools/setup lint
	BUILD=$(BUILD) tools/ci/lint

docs: ## the manual, in build/html
	tools/setup docs
	$(PYTHON) -m sphinx -q -W --keep-going \
		-D version=$(VERSION) -D release=$(VERSION) Documentation $(BUILD)/html

clean: ## remove build/; downloads stay in ~/.cache/vaccel
	rm -rf $(BUILD)

help: ## this list
	sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | expand -t 14
