// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Buffers whose pages the driver allocates, and those that it pins in the caller's memory. */
#include <linux/cred.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/vmalloc.h>

#include "driver.h"

/* Pinning so many pages takes about a millisecond. */
#define PIN_BATCH 1024UL

struct vaccel_allocation {
	struct vdev_buffer base;
	enum vdev_memory kind;
};

static void vaccel_allocation_release(struct vdev_buffer *buffer)
{
	vfree(buffer->mem);
	kfree(container_of(buffer, struct vaccel_allocation, base));
}

struct vdev_buffer *vdev_host_buffer_create(u64 size, enum vdev_memory kind)
{
	struct vaccel_allocation *allocation = kzalloc(sizeof(*allocation), VACCEL_GFP);
	void *mem;

	if (!allocation)
		return NULL;

	/* A card that is full says so; it does not call the OOM killer. */
	mem = __vmalloc(PAGE_ALIGN(size), VACCEL_GFP | __GFP_ZERO | __GFP_RETRY_MAYFAIL);
	if (!mem) {
		kfree(allocation);
		return NULL;
	}

	allocation->kind = kind;
	vdev_buffer_init(&allocation->base, mem, size, 0, vaccel_allocation_release);
	return &allocation->base;
}

/* Whether it is whole pages of our own, which may be shown to user space and to other devices. */
bool vaccel_buffer_is_allocated(const struct vdev_buffer *buffer)
{
	return buffer->release == vaccel_allocation_release;
}

/* Of an allocated buffer: whether it is a doorbell area, a ring or a timeline's state. */
bool vaccel_buffer_is_control(const struct vdev_buffer *buffer)
{
	return container_of(buffer, struct vaccel_allocation, base)->kind == VDEV_MEMORY_CONTROL;
}

/**
 * struct vaccel_registration - a process's own pages
 * @base: the buffer, which need not start or end at a page's edge.
 * @cred: holds the user whose locked memory they count as.
 * @mm: shows them as VmPin.
 * @charged: how many pages count against the user's limit.
 * @pinned: how many of @pages are held.
 * @pages: the pages.
 * @mapping: where engines reach the first of them.
 */
struct vaccel_registration {
	struct vdev_buffer base;
	const struct cred *cred;
	struct mm_struct *mm;
	unsigned long charged;
	unsigned long pinned;
	struct page **pages;
	void *mapping;
};

static void vaccel_registration_release(struct vdev_buffer *buffer)
{
	struct vaccel_registration *user = container_of(buffer, struct vaccel_registration, base);
	bool written = user->mapping && !(buffer->flags & VACCEL_BUFFER_READ_ONLY);

	vunmap(user->mapping);
	unpin_user_pages_dirty_lock(user->pages, user->pinned, written);
	kvfree(user->pages);
	atomic_long_sub(user->charged, &user->cred->user->locked_vm);
	put_cred(user->cred);
	atomic64_sub(user->pinned, &user->mm->pinned_vm);
	mmdrop(user->mm);
	kfree(user);
}

/* The pages may outlive the process, so they are charged to its user, as io_uring's are. */
static int vaccel_registration_charge(struct vaccel_registration *user, unsigned long count)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	atomic_long_t *locked = &user->cred->user->locked_vm;
	long before = atomic_long_read(locked);

	if (capable(CAP_IPC_LOCK))
		return 0;
	do {
		if (before + count > limit)
			return -ENOMEM;
	} while (!atomic_long_try_cmpxchg(locked, &before, before + count));
	user->charged = count;
	return 0;
}

static int vaccel_registration_pin(struct vaccel_registration *user, unsigned long start,
				   unsigned long count)
{
	bool writable = !(user->base.flags & VACCEL_BUFFER_READ_ONLY);
	int ret;

	/* The limit comes first: it bounds all that follows, unless the caller is exempt. */
	if (count > totalram_pages())
		return -ENOMEM;
	ret = vaccel_registration_charge(user, count);
	if (ret)
		return ret;

	user->pages = kvmalloc_array(count, sizeof(*user->pages), VACCEL_GFP);
	if (!user->pages)
		return -ENOMEM;

	while (user->pinned < count) {
		ret = pin_user_pages_fast(start + user->pinned * PAGE_SIZE,
					  min(count - user->pinned, PIN_BATCH),
					  FOLL_LONGTERM | (writable ? FOLL_WRITE : 0),
					  user->pages + user->pinned);
		if (ret <= 0)
			return ret ?: -EFAULT;
		user->pinned += ret;
		atomic64_add(ret, &user->mm->pinned_vm);
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}

	user->mapping = vmap(user->pages, count, VM_MAP, writable ? PAGE_KERNEL : PAGE_KERNEL_RO);
	return user->mapping ? 0 : -ENOMEM;
}

int vaccel_buffer_register(struct vaccel_context *context, struct vaccel_buffer_register *args)
{
	unsigned long offset = offset_in_page(args->addr);
	struct vaccel_registration *user;
	int ret;

	if (args->size > TASK_SIZE || !access_ok(u64_to_user_ptr(args->addr), args->size))
		return -EFAULT;

	user = kzalloc(sizeof(*user), VACCEL_GFP);
	if (!user)
		return -ENOMEM;
	vdev_buffer_init(&user->base, NULL, args->size, args->flags, vaccel_registration_release);
	user->cred = get_current_cred();
	user->mm = current->mm;
	mmgrab(user->mm);

	ret = vaccel_registration_pin(user, args->addr - offset, PFN_UP(offset + args->size));
	if (!ret) {
		user->base.mem = user->mapping + offset;
		ret = vdev_buffer_add(context->vdev, &user->base, &args->handle);
	}
	vdev_buffer_put(&user->base);
	return ret;
}
