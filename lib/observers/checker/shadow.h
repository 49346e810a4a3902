/* SPDX-License-Identifier: MIT */
/*
 * The checker: a happens-before race detector for streams. It judges each command as it is queued,
 * by what orders it and not by when it runs, so it finds a missing wait whatever the timing.
 *
 *   checker.c         takes the runtime's hooks, and turns waits into order
 *   clock.c           keeps that order as vector clocks
 *   allocation.c      follows each allocation; suballocation.c and reuse.c, what pools do with it
 *   race.c            compares each access with the allocation's history (history.c, shape.c)
 *   written.c         knows which bytes were ever written
 *   watch.c           catches the host's loads and stores, as user_buffer.c does for inferences
 *   replay.h          checks graphs
 *   deadlock.c        finds cycles of waits
 *   collective.c      reports ranks that disagree
 *   report.c          prints findings, with the stacks of site.h and the advice of front_end.h
 *
 * This header has the shadow state: for each allocation, the accesses to it that the host has not
 * yet seen end. All of it is under the runtime's lock. Documentation/races.rst gives the limits.
 */
#ifndef VCK_SHADOW_H
#define VCK_SHADOW_H

#include "clock.h"
#include "device/compute/compute.h"
#include "report.h"
#include "shape.h"

enum vck_guard {
	VCK_UNGUARDED,
	/*
	 * Not guarded yet: the work is queued behind a callback, which may still touch the memory.
	 */
	VCK_DEFERRED,
	VCK_GUARDED,
};

/**
 * struct vck_history - the accesses to an allocation, or to a segment's freed memory
 * @accesses: oldest first.
 * @root: of a search tree of the same, by address.
 * @count: how many.
 * @lacking_record: how many of them have that flag.
 */
struct vck_history {
	struct vck_accesses accesses;
	struct vck_access *root;
	size_t count;
	size_t lacking_record;
};

/**
 * struct vck_access - one command's use of one allocation
 * @history: its allocation's; or its segment's, once that is freed.
 * @node: in that.
 * @serial: from vck_next_serial(), when it came there.
 * @children: in the search tree.
 * @reach: the highest end of any access in its subtree.
 * @shape: its bytes.
 * @in_timeline: among its stream's, unless it is unguarded.
 * @in_deferred: among all that are deferred.
 * @in_protected: among all that protect pages, oldest first.
 * @allocation: NULL while its memory is free.
 * @timeline: its stream, by a reference.
 * @point: its command.
 * @mode: VDEV_READ, VDEV_WRITE or both.
 * @what: the operator, interned.
 * @site: where it was queued.
 * @freed_at: where its own allocation was freed, if it was.
 * @unordered_free: that free, while it may still earn a warning.
 * @inherited: it is a copy of one that the segment keeps.
 * @lacks_record: it was freed, and the stream that allocates there did not come after it.
 * @guard: how it is kept from the host.
 * @gave_up_pages: it protects none, since too many accesses do.
 * @clock: while it is deferred, what it comes after.
 * @has_digest: @digest is to be compared.
 * @digest: of the bytes that it reads and no protected page holds.
 */
struct vck_access {
	struct vck_history *history;
	TAILQ_ENTRY(vck_access) node;
	uint64_t serial;
	struct vck_access *children[2];
	uint64_t reach;
	struct vck_shape shape;
	TAILQ_ENTRY(vck_access) in_timeline;
	LIST_ENTRY(vck_access) in_deferred;
	TAILQ_ENTRY(vck_access) in_protected;
	struct vck_allocation *allocation;
	struct vck_timeline *timeline;
	uint64_t point;
	uint32_t mode;
	const char *what;
	struct vck_site *site;
	struct vck_site *freed_at;
	struct vck_unordered_free *unordered_free;
	bool inherited;
	bool lacks_record;
	enum vck_guard guard;
	bool gave_up_pages;
	struct vck_clock *clock;
	bool has_digest;
	uint64_t digest;
};

/* Which bytes have been written. @left counts the others; @bits is NULL if that is none or all. */
struct vck_written {
	uint64_t left;
	uint64_t *bits;
};

/* How much of what an access reads must have been written. */
enum vck_use {
	VCK_MAY_USE_NONE,
	VCK_USES_SOME,
	VCK_USES_ALL,
};

/**
 * struct vck_suballocation - what the program's own allocator has handed out of an allocation
 * @memory: what a report says of it.
 * @written: for device memory.
 * @tenant: for graphs, or NULL; see replay.h.
 * @from_capture: it was handed out during a capture.
 */
struct vck_suballocation {
	struct vck_memory memory;
	struct vck_written written;
	struct vck_tenant *tenant;
	bool from_capture;
};

/**
 * struct vck_allocation - a live allocation
 * @node: among all.
 * @block: the allocator's.
 * @memory: what a report says of it.
 * @history: its accesses.
 * @serial: from vck_next_serial(), when it was made.
 * @written: for device memory.
 * @pages: for the host's memory, who guards each page; made at first use.
 * @suballocations: a search tree.
 * @tenant: for graphs, or NULL; see replay.h.
 * @serves_graphs: a suballocation was handed out of it during a capture.
 * @may_leak: the program, and no framework or stream, must free it.
 * @may_inherit: it has had no access, and has not taken over those of its bytes' last owners.
 * @is_cache: of a model, which frees it when it is closed unless the context has ended.
 */
struct vck_allocation {
	LIST_ENTRY(vck_allocation) node;
	struct vrt_block *block;
	struct vck_memory memory;
	struct vck_history history;
	uint64_t serial;
	struct vck_written written;
	struct vck_page *pages;
	void *suballocations;
	struct vck_tenant *tenant;
	bool serves_graphs;
	bool may_leak;
	bool may_inherit;
	bool is_cache;
};

extern LIST_HEAD(vck_allocations, vck_allocation) vck_allocations;

struct vck_reported_access vck_describe_access(const struct vck_access *access);

/* allocation.c */
void vck_allocated(struct vrt_block *block);
void vck_cached(const void *address);
void vck_freed(struct vrt_block *block);
void vck_segment_released(struct vrt_segment *segment);
void vck_report_leaks(void);

/* Before an access is checked: take over the work that still uses the memory's last owners. */
void vck_inherit(struct vck_allocation *allocation, const struct vck_access *first);

/* The stream whose pool holds the block, so that only it can reallocate it; or NULL. */
struct vck_timeline *vck_pool_stream_of(const struct vrt_block *block);

/* The live allocation, and any suballocation, that holds an access; else NULL, after a report. */
struct vck_allocation *vck_allocation_for(const struct vck_access *access,
					  struct vck_suballocation **sub);

/* race.c: check a command's accesses, and unless it was refused, remember them. */
void vck_check_command(struct vrt_stream *stream, const struct vrt_command *command, bool queued);
/* Set the shape and mode of @new to each of a command's accesses in turn, and call @visit. */
void vck_visit_accesses(struct vck_access *new, const struct vrt_command *command, bool queued,
			void (*visit)(struct vck_access *new, enum vck_use use, void *data),
			void *data);
/* Check and remember one access that is queued. @graph_id is 0 outside a replay. */
void vck_check_access(struct vck_access *new, enum vck_use use, uint64_t graph_id);
/* The same for races alone, in a history that is no allocation's. */
void vck_check_in_history(struct vck_history *history, const struct vck_access *new,
			  const struct vck_memory *memory);
void vck_access_add(struct vck_allocation *allocation, const struct vck_access *model);
/* Whatever would race with an access that @new stands in for races with @new too. */
bool vck_stands_in_for(const struct vck_access *new, const struct vck_access *old);

/* history.c: a history keeps its last VCK_KEPT_ACCESSES that are not observed, and some more. */
#define VCK_KEPT_ACCESSES 1024
#define VCK_MAX_ACCESSES (VCK_KEPT_ACCESSES + 256)

/* Some accesses of one history. Only its first @count are set. */
struct vck_found {
	size_t count;
	struct vck_access *accesses[VCK_MAX_ACCESSES];
};

/* Each number is greater than the one before. */
uint64_t vck_next_serial(void);
/* Drop old accesses, so that one more fits. */
void vck_history_make_room(struct vck_history *history);
void vck_history_add(struct vck_history *history, struct vck_access *access);
void vck_history_remove(struct vck_access *access);
/* The accesses whose span meets the bytes from @begin up to @end. */
void vck_history_find(const struct vck_history *history, uint64_t begin, uint64_t end,
		      struct vck_found *found);
void vck_sort_oldest_first(struct vck_found *found);
void vck_access_drop(struct vck_access *access);

/*
 * reuse.c: record that memory was freed before @pool_stream had waited for an access to it, and
 * warn if @new is a write that would have raced had the memory been reused.
 */
void vck_note_unordered_free(struct vck_timeline *pool_stream, struct vck_access *freed_access,
			     const struct vck_memory *memory);
void vck_forget_unordered_free(struct vck_access *freed_access);
void vck_check_unordered_frees(const struct vck_allocation *allocation,
			       const struct vck_access *new);

/* suballocation.c: the suballocation that holds a byte, or NULL. */
struct vck_suballocation *vck_suballocation_at(const struct vck_allocation *allocation,
					       uint64_t addr);
int vck_suballocation_take(uint64_t addr, uint64_t size);
int vck_suballocation_return(uint64_t addr);
void vck_suballocations_drop(struct vck_allocation *allocation);

/* capture.c and graph_pool.c: what the rest needs of replay.h. @tenant and @sub may be NULL. */
void vck_tenant_freed(struct vck_tenant *tenant);
bool vck_is_in_graph_pool(const struct vck_allocation *allocation,
			  const struct vck_suballocation *sub);
void vck_graph_pool_released(struct vrt_segment *segment);

/* written.c */
void vck_mark_written(struct vck_written *written, const struct vck_memory *memory,
		      const struct vck_shape *shape);
/* The first byte of @shape that was never written, or 0. */
uint64_t vck_find_unwritten(const struct vck_written *written, const struct vck_memory *memory,
			    const struct vck_shape *shape);

/* watch.c: keep the host from memory that it shares with queued work. */
void vck_watch(struct vck_access *access);
void vck_unwatch(struct vck_access *access);
void vck_unwatch_until(struct vck_timeline *timeline, uint64_t point);
void vck_watch_after_callback(void);
void vck_watch_compare_all(void);
void vck_watch_abandon(void);

/* user_buffer.c: keep the host from the program's own memory while an inference has it. */
struct vrt_user_buffer;
void vck_user_buffer_submitted(const struct vrt_user_buffer *user);
void vck_user_buffers_released(const void *inference, bool used);
void vck_user_buffers_abandon(void);

/*
 * fault.c installs the SIGSEGV handler, which calls the two vck_catch_*() functions. Each reports
 * the access and lifts the protection, or returns false if the page is not one of its own.
 */
void vck_take_faults(void);
bool vck_catch_touch(uint64_t addr, bool store);
bool vck_catch_user_buffer_touch(uint64_t addr, bool store);

/* collective.c */
struct vrt_call_site;
struct vrt_rank_call;
void vck_locate_for_ranks(struct vrt_call_site *site);
void vck_ranks_disagree(const struct vrt_rank_call *calls, size_t count, bool is_cycle);

/* deadlock.c */
void vck_stuck_on(const struct vrt_thread *thread, struct vrt_point *point);
void vck_sleep(const struct vrt_point *points, size_t count, int *err);
void vck_wake(void);
void vck_refused_wait(const struct vrt_point *point);
void vck_note_activity(void);

#endif
