# SPDX-License-Identifier: MIT
# QAicApi.hpp is all headers, over libvaccelrt.
QAIC_FLAGS := -Ilib/frontends/qaic/include

ALL += $(call pkg_config,vaccel-qaic,lib/frontends/qaic)

# nanobind's split mode is what allows the stable ABI of Python 3.11, and so one wheel for every
# later Python: the part that depends on the version is the package nanobind-backend.
nanobind_include = $(shell $(build_python) -m nanobind --include_dir)
$(call obj,lib/frontends/qaic/module.cpp): FLAGS += $(QAIC_FLAGS) -isystem $(nanobind_include) \
	-DNB_BACKEND_MODULE=nanobind_backend -DNB_BACKEND_PYPI=nanobind-backend -fno-strict-aliasing
PYTHON_MODULES += $(call python_module,qaicrt/_core,lib/frontends/qaic/module.cpp)
PYTHON_FILES += lib/frontends/qaic/include:vaccelrt/include
