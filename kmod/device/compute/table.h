/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The rows of the table. Each is defined beside its rules. */
#ifndef VDEV_TABLE_H
#define VDEV_TABLE_H

#include "operation.h"

extern const struct vdev_operation vdev_cast, vdev_unary, vdev_binary, vdev_select, vdev_iota;
extern const struct vdev_operation vdev_reduce, vdev_scan, vdev_gather, vdev_scatter;
extern const struct vdev_operation vdev_pool, vdev_softmax, vdev_norm, vdev_sort;
extern const struct vdev_operation vdev_matmul, vdev_conv, vdev_attention, vdev_pack;
extern const struct vdev_operation vdev_quantize, vdev_qmatmul, vdev_qconv;
extern const struct vdev_operation vdev_unary_gradient, vdev_norm_gradient;

#endif
