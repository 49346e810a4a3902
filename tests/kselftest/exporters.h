/* SPDX-License-Identifier: MIT */
/* Other drivers' dma-bufs and fences. Each call gives a negative errno if its driver is absent. */
#ifndef KSELFTEST_EXPORTERS_H
#define KSELFTEST_EXPORTERS_H

#include "system.h"

/* These give a dma-buf that is open for reading and writing. */
int udmabuf_create(size_t size);
int udmabuf_of(int memfd, size_t offset, size_t size);
int heap_create(size_t size);
int vgem_create(size_t size);

/* Have vgem attach to a dma-buf. */
int vgem_import(int dma_buf);

/* Give a dma-buf a fence of vgem's, and return its trigger; or -EBUSY if others are in the way. */
int vgem_fence_attach(int dma_buf, bool write);

/* A sync_file that signals when its @trigger is passed to vgem_fence_signal(), or after 10 s. */
int vgem_fence_create(uint32_t *trigger);
void vgem_fence_signal(uint32_t trigger);

#endif
