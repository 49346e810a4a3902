// SPDX-License-Identifier: MIT
/*
 * The program's ordinary memory, lent to an inference. vaccel copies it at once, or at
 * the end, but the card that is imitated uses it all the while. Whole pages of an
 * output are protected. An input is only compared, since its pages' rights are unknown.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/observer.h"
#include "runtime/segment.h"
#include "shadow.h"
#include "observers/common/support.h"

/**
 * struct loan - one buffer of an inference in flight
 * @node: among all.
 * @terms: as the runtime gave them.
 * @name: of the inference.
 * @site: where it was submitted.
 * @first_page: that is protected.
 * @pages_end: equal to @first_page if none is.
 * @digest: of the bytes outside those pages.
 */
struct loan {
	LIST_ENTRY(loan) node;
	struct vrt_loan terms;
	char name[32];
	struct vck_site *site;
	uint64_t first_page;
	uint64_t pages_end;
	uint64_t digest;
};

static LIST_HEAD(, loan) loans;

static uint64_t end_of(const struct loan *loan)
{
	return loan->terms.addr + loan->terms.size;
}

/* Through the kernel, since the program may have freed the memory. */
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

static uint64_t digest_of(const struct loan *loan)
{
	int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	uint64_t digest = digest_range(memory, 1, loan->terms.addr, loan->first_page);

	digest = digest_range(memory, digest, loan->pages_end, end_of(loan));
	close(memory);
	return digest;
}

/* It fails only for memory that has been unmapped, which is then no longer guarded. */
static void set_rights(const struct loan *loan, int rights)
{
	if (loan->first_page < loan->pages_end)
		mprotect((void *)loan->first_page, loan->pages_end - loan->first_page, rights);
}

static void end_loan(struct loan *loan)
{
	set_rights(loan, PROT_READ | PROT_WRITE);
	LIST_REMOVE(loan, node);
	free(loan);
}

static struct vck_party party_of(const struct loan *loan)
{
	return (struct vck_party){
		.action = loan->terms.is_output ? "write" : "read",
		.what = "submit",
		.stream = loan->name,
		.site = loan->site,
		.begin = loan->terms.addr,
		.end = end_of(loan),
	};
}

static void report(enum vck_kind kind, const struct loan *loan, struct vck_party other)
{
	const struct vck_memory memory = { loan->terms.addr, loan->terms.size, "inference", NULL };

	other.site = vck_site_here();
	vck_report(&(struct vck_finding){ kind, memory, .parties = { party_of(loan), other } });
}

void vck_lent(const struct vrt_loan *terms)
{
	struct loan *loan = vob_zalloc(sizeof(*loan)), *other, *next;
	uint64_t page = getpagesize();
	bool shared = false;

	loan->terms = *terms;
	loan->site = vck_site_here();
	snprintf(loan->name, sizeof(loan->name), "inference %" PRIu64, terms->id);
	for (other = LIST_FIRST(&loans); other; other = next) {
		next = LIST_NEXT(other, node);
		if (other->terms.addr >= end_of(loan) || terms->addr >= end_of(other) ||
		    !(terms->is_output || other->terms.is_output))
			continue;
		if (other->terms.borrower != terms->borrower) {
			report(VCK_RACE, other, party_of(loan));
			shared = true;
		}
		end_loan(other);
	}
	if (shared) {
		free(loan);
		return;
	}
	loan->first_page = round_up(terms->addr, page);
	loan->pages_end = round_down(end_of(loan), page);
	if (!terms->is_output || loan->first_page >= loan->pages_end ||
	    !vrt_is_pageable((void *)terms->addr, terms->size))
		loan->first_page = loan->pages_end = terms->addr;
	else
		vck_take_faults();
	loan->digest = digest_of(loan);
	set_rights(loan, PROT_NONE);
	LIST_INSERT_HEAD(&loans, loan, node);
}

void vck_returned(const void *borrower, bool used)
{
	struct loan *loan, *next;

	for (loan = LIST_FIRST(&loans); loan; loan = next) {
		next = LIST_NEXT(loan, node);
		if (loan->terms.borrower != borrower)
			continue;
		if (used && loan->digest != digest_of(loan))
			report(VCK_HOST_RACE, loan,
			       (struct vck_party){ .action = VCK_EARLIER_WRITE });
		end_loan(loan);
	}
}

bool vck_catch_loan_touch(uint64_t addr, bool store)
{
	struct loan *loan;

	LIST_FOREACH(loan, &loans, node)
		if (addr >= loan->first_page && addr < loan->pages_end)
			break;
	if (!loan)
		return false;
	report(VCK_HOST_RACE, loan,
	       (struct vck_party){ store ? "write" : "read", .begin = addr, .end = addr + 1 });
	end_loan(loan);
	return true;
}

void vck_loans_abandon(void)
{
	while (!LIST_EMPTY(&loans))
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see the head move on */
		end_loan(LIST_FIRST(&loans));
}
