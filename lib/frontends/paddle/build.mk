# SPDX-License-Identifier: MIT
# pip builds with no Paddle at hand, so the package carries the plug-in's sources, and a loader that
# compiles them at first use, into the user's cache. `make paddle` does that ahead of time.

paddle_loader := $(call plugin,paddle/loader.so,lib/frontends/paddle/loader.c)
$(call obj,lib/frontends/paddle/loader.c): FLAGS += $(python_flags)

PYTHON_FILES += lib/frontends/paddle/plugin:vaccelrt/share/vaccel/paddle \
	$(paddle_loader):paddle_custom_device/libvaccel-paddle.so

.PHONY: paddle
paddle: python ## the PaddlePaddle plug-in, for use with build/python on the path
	$(RUN) $(PYTHON) -m vaccelrt.paddle

PYTEST_NEEDS += paddle
