/* SPDX-License-Identifier: MIT */
/* The vendor's name for the header of BufferMapping, BufferIdentifiers and their like. */
#include "../vaccel-qaic/mappings.hpp"
