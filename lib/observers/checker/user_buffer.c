// SPDX-License-Identifier: MIT
/*
 * The program's ordinary memory, given to an inference. vaccel copies it at the start or at the
 * end, but a real card would use it all the while, so the host must leave it alone. Whole pages of
 * an output are protected. An input is only compared, since its pages' rights are unknown.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "observers/common/support.h"
#include "runtime/observer.h"
#include "runtime/segment.h"
#include "shadow.h"

/**
 * struct buffer - one buffer of an inference in flight
 * @node: among all.
 * @user: as the runtime gave them.
 * @name: of the inference.
 * @site: where it was submitted.
 * @first_page: that is protected.
 * @pages_end: equal to @first_page if none is.
 * @digest: of the bytes outside those pages.
 */
struct buffer {
	LIST_ENTRY(buffer) node;
	struct vrt_user_buffer user;
	char name[32];
	struct vck_site *site;
	uint64_t first_page;
	uint64_t pages_end;
	uint64_t digest;
};

static LIST_HEAD(, buffer) buffers;

static uint64_t end_of(const struct buffer *buffer)
{
	return buffer->user.addr + buffer->user.size;
}

/* Read through /proc/self/mem, which cannot fault if the program has freed the memory. */
static uint64_t digest_range(int memory, uint64_t digest, uint64_t begin, uint64_t end)
{
	static char chunk[65536];
	ssize_t length;

	for (; begin < end; begin += length) {
		length = pread(memory, chunk, min(end - begin, (uint64_t)sizeof(chunk)),
			       (off_t)begin);
		if (length <= 0)
			break;
		digest = vob_digest(digest, chunk, length);
	}
	return digest;
}

static uint64_t digest_of(const struct buffer *buffer)
{
	int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	uint64_t digest = digest_range(memory, 1, buffer->user.addr, buffer->first_page);

	digest = digest_range(memory, digest, buffer->pages_end, end_of(buffer));
	close(memory);
	return digest;
}

/* It fails only for memory that has been unmapped, which is then no longer guarded. */
static void set_rights(const struct buffer *buffer, int rights)
{
	if (buffer->first_page < buffer->pages_end)
		mprotect((void *)buffer->first_page, buffer->pages_end - buffer->first_page,
			 rights);
}

static void release_buffer(struct buffer *buffer)
{
	set_rights(buffer, PROT_READ | PROT_WRITE);
	LIST_REMOVE(buffer, node);
	free(buffer);
}

static struct vck_reported_access describe_buffer(const struct buffer *buffer)
{
	return (struct vck_reported_access){
		.action = buffer->user.is_output ? "write" : "read",
		.what = "submit",
		.stream = buffer->name,
		.site = buffer->site,
		.begin = buffer->user.addr,
		.end = end_of(buffer),
	};
}

static void report(enum vck_kind kind, const struct buffer *buffer,
		   struct vck_reported_access other)
{
	const struct vck_memory memory = { buffer->user.addr, buffer->user.size, "inference",
					   NULL };

	other.site = vck_site_here();
	vck_report(&(struct vck_finding){ kind, memory,
					  .accesses = { describe_buffer(buffer), other } });
}

void vck_user_buffer_submitted(const struct vrt_user_buffer *user)
{
	struct buffer *buffer = vob_zalloc(sizeof(*buffer)), *other, *next;
	uint64_t page = getpagesize();
	bool shared = false;

	buffer->user = *user;
	buffer->site = vck_site_here();
	snprintf(buffer->name, sizeof(buffer->name), "inference %" PRIu64, user->id);
	for (other = LIST_FIRST(&buffers); other; other = next) {
		next = LIST_NEXT(other, node);
		if (other->user.addr >= end_of(buffer) || user->addr >= end_of(other) ||
		    !(user->is_output || other->user.is_output))
			continue;
		if (other->user.inference != user->inference) {
			report(VCK_RACE, other, describe_buffer(buffer));
			shared = true;
		}
		release_buffer(other);
	}
	if (shared) {
		free(buffer);
		return;
	}
	buffer->first_page = round_up(user->addr, page);
	buffer->pages_end = round_down(end_of(buffer), page);
	if (!user->is_output || buffer->first_page >= buffer->pages_end ||
	    !vrt_is_pageable((void *)user->addr, user->size))
		buffer->first_page = buffer->pages_end = user->addr;
	else
		vck_take_faults();
	buffer->digest = digest_of(buffer);
	set_rights(buffer, PROT_NONE);
	LIST_INSERT_HEAD(&buffers, buffer, node);
}

void vck_user_buffers_released(const void *inference, bool used)
{
	struct buffer *buffer, *next;

	for (buffer = LIST_FIRST(&buffers); buffer; buffer = next) {
		next = LIST_NEXT(buffer, node);
		if (buffer->user.inference != inference)
			continue;
		if (used && buffer->digest != digest_of(buffer))
			report(VCK_HOST_RACE, buffer,
			       (struct vck_reported_access){ .action = VCK_EARLIER_WRITE });
		release_buffer(buffer);
	}
}

bool vck_catch_user_buffer_touch(uint64_t addr, bool store)
{
	struct buffer *buffer;

	LIST_FOREACH(buffer, &buffers, node)
		if (addr >= buffer->first_page && addr < buffer->pages_end)
			break;
	if (!buffer)
		return false;
	report(VCK_HOST_RACE, buffer,
	       (struct vck_reported_access){ store ? "write" : "read", .begin = addr,
					     .end = addr + 1 });
	release_buffer(buffer);
	return true;
}

void vck_user_buffers_abandon(void)
{
	while (!LIST_EMPTY(&buffers))
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see the head move on */
		release_buffer(LIST_FIRST(&buffers));
}
