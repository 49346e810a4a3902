/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_VIRTUAL_H
#define VACCEL_VIRTUAL_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Virtual memory
 *
 * Addresses and device memory can be had apart, and joined later, so that a pool grows without
 * moving. Work may run across neighbouring mappings. Memory keeps its contents while it is not
 * mapped. All these calls are allowed during a capture.
 *
 * The device needs each operand in one buffer. So a mapping that touches another may move both into
 * a new one, after waiting for the work that is queued in the contexts which use them. Such a
 * buffer has up to a quarter more room, for the next mappings, and is given back when all the
 * memory in it has been destroyed. To the checker, that wait orders nothing.
 */

/* Addresses are multiples of this, and sizes are rounded up to one. */
#define VACCEL_MAPPING_UNIT (2U << 20)

typedef VACCEL_HANDLE vaccel_physical_t;

/*
 * Reserve addresses that nothing is mapped at. They end with their context.
 * Return: 0, -EBADF, -EINVAL for a @size of 0 or above 16 TiB, or -ENOMEM.
 */
int vaccel_address_reserve(vaccel_context_t context, size_t size, void **ptr);

/* Return: 0, or -EINVAL if @ptr is not the start of a reservation, or that has a mapping. */
int vaccel_address_release(void *ptr);

/* Device memory with no address. Return: 0, -EBADF, -EINVAL for a bad @size, or -ENOMEM. */
int vaccel_physical_create(vaccel_context_t context, size_t size, vaccel_physical_t *physical);

/* Memory that is mapped lasts until it is unmapped. Return: 0 or -EBADF. */
int vaccel_physical_destroy(vaccel_physical_t physical);

/*
 * Map all of @physical, whose size is @size, in a reservation of its own context.
 * Return: 0, -EBADF, -EINVAL for a range that is not reserved and vacant, -EOPNOTSUPP if @physical
 * is mapped already or is of another context, -ENOMEM, or a wait's errors.
 */
int vaccel_map(void *ptr, size_t size, vaccel_physical_t physical);

/*
 * This waits for no work, and the checker reports any that may still use the memory.
 * Return: 0, or -EINVAL if @ptr is not the start of a mapping.
 */
int vaccel_unmap(void *ptr);

VACCEL_END_DECLS

#endif
