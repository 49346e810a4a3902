/* SPDX-License-Identifier: MIT */
#pragma once

#include "backend.h"

namespace c10::vaccel {

/* As device_allocator() does, for a caller that already knows the @current device. */
DataPtr allocate_bytes(size_t bytes, DeviceIndex current);

} // namespace c10::vaccel
