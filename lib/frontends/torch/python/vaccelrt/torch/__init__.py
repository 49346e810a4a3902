# SPDX-License-Identifier: MIT
"""Makes "vaccel" a PyTorch device. `import torch` calls register(), through an entry point.

The back end itself is C++, in lib/frontends/torch. This package gets it loaded, and adds the parts
that PyTorch expects in Python:

    _build, _loader       compile the back end against the installed torch, load it and start it
    _integration          register the device type, when torch is imported
    _first_use            catch the uses that come before the back end has been compiled
    module                torch.vaccel, gathered from the modules whose names have no underscore
    _composite            operators that are written with other operators
    _recurrent            LSTM and GRU, a whole layer at a time
    _compiler             torch.compile
    _distributed          process groups
    cuda                  CUDA mode, where the back end serves the device type "cuda" instead

Nothing may import torch before register() is defined, since torch would then ask for it.
"""

import os
import warnings

from ._build import extension_options

__all__ = ["extension_options", "register"]

_registered = False


def register() -> None:
    """Add the device type and torch.vaccel. This opens no device; only CUDA mode compiles."""
    global _registered
    if _registered:
        return
    _registered = True
    if os.environ.get("VACCEL_AS_CUDA") == "1":
        from . import cuda

        # A failure here fails `import torch`: otherwise the program runs on the CPU, unchecked.
        cuda.enter()
        return
    try:
        from . import _integration

        _integration.install()
    except Exception as error:  # A program that keeps to the CPU must go on.
        warnings.warn(f"PyTorch has no vaccel device: {error}", stacklevel=2)
