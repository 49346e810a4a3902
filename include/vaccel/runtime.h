/* SPDX-License-Identifier: MIT */
/* The whole runtime but models, which are in <vaccel/model.h>. */
#ifndef VACCEL_RUNTIME_H
#define VACCEL_RUNTIME_H

#include <vaccel/base.h>
#include <vaccel/device.h>
#include <vaccel/event.h>
#include <vaccel/graph.h>
#include <vaccel/memory.h>
#include <vaccel/operator.h>
#include <vaccel/stream.h>
#include <vaccel/tensor.h>

#endif
