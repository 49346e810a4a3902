/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The requests of vaccel_mock.ko. What it has seen is in its parameters. */
#ifndef VACCEL_MOCK_H
#define VACCEL_MOCK_H

#include <linux/ioctl.h>

#define MOCK_NODE "/dev/vaccel_mock"
#define MOCK_DIR "/sys/module/vaccel_mock/parameters/"
#define MOCK_STALE 0xee

/* Return a movable dma-buf of one page. It holds MOCK_STALE, behind a fence, until MOCK_CLEAR. */
#define MOCK_EXPORT _IO('M', 0)
#define MOCK_CLEAR _IO('M', 1)
/* Map the dma-buf that is the argument for DMA in both directions, until the node is closed. */
#define MOCK_MAP _IO('M', 2)
/* Watch the sync_file that is the argument during a suspend, which also does MOCK_CLEAR. */
#define MOCK_WATCH _IO('M', 3)

#endif
