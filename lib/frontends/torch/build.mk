# SPDX-License-Identifier: MIT
# pip builds with no torch at hand, so the package carries these sources and compiles them at first
# use, into the user's cache. `make torch` does that ahead of time.

torch_sources := $(filter-out %/python %/build.mk %.c,$(wildcard lib/frontends/torch/*))
PYTHON_FILES += $(foreach path,$(torch_sources),$(path):vaccelrt/share/vaccel/torch/$(notdir $(path))) \
	lib/frontends/torch/include/c10:vaccelrt/include/c10

PYTHON_MODULES += $(call python_module,vaccelrt/torch/_retry,lib/frontends/torch/retry.c)

# CUDA mode loads these in place of NVIDIA's driver. Only the soname tells them apart.
no_driver := $(foreach name,libcuda.so.1 libnvidia-ml.so.1,$(call plain_program,$\
	lib/vaccel/no-driver/$(name),lib/frontends/torch/cuda/no_driver.c,-shared -Xlinker -soname=$(name)))
ALL += $(no_driver)
PYTHON_FILES += $(foreach file,$(no_driver),$(file):$(file:$(BUILD)/%=vaccelrt/%))

# Installing the package gives PyTorch the entry point of pyproject.toml. This gives it the same one
# where $(BUILD)/python is merely on the path.
torch_entry_point := $(BUILD)/python/vaccelrt_torch.egg-info/entry_points.txt
$(torch_entry_point): pyproject.toml
	$(call say,GEN)
	printf 'Metadata-Version: 2.1\nName: vaccelrt-torch\nVersion: $(VERSION)\n' >$(@D)/PKG-INFO
	printf '[torch.backends]\nvaccel = vaccelrt.torch:register\n' >$@

.PHONY: torch
torch: python $(torch_entry_point) ## the PyTorch back end, for use with build/python on the path
	$(RUN) $(PYTHON) -m vaccelrt.torch

PYTEST_NEEDS += torch
BENCH_NEEDS += torch
