// SPDX-License-Identifier: MIT
/*
 * The calling thread's native stack.
 *
 * Unwinding costs a thousand instructions a frame, so each stack is unwound once, and the slots
 * that held its return addresses are remembered. Code at one address has a frame of one size, so
 * the stack pointer and the return addresses so far say which slot holds the next. A stack that
 * was seen before is thus recognised by one load and one look-up a frame. (alloca() changes a
 * frame's size, but then the stack pointer or some outer slot differs, and the stack is unwound.)
 */
#include <link.h>
#include <unwind.h>

#include "frame.h"
#include "observers/common/support.h"
#include "runtime/core.h"
#include "table.h"

#define MAX_FRAMES 64
/* Marks a value of known_paths that is a site, where a path ends, and not the next slot. */
#define IS_SITE 1

/* Their keys include the count of unloaded objects, after which an address may hold other code. */
static struct vck_table known_paths, known_frames;

/**
 * struct stack - the result of unwinding
 * @pcs: an address inside each call.
 * @slots: where each return address is if the CPU pushes it, as x86 does.
 * @depth: how many.
 * @is_predictable: every return address was in its slot.
 */
struct stack {
	uintptr_t pcs[MAX_FRAMES];
	uintptr_t *slots[MAX_FRAMES];
	size_t depth;
	bool is_predictable;
};

/* A slot that is no longer a return address may lie among another function's variables. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t load(const uintptr_t *slot)
{
	return *slot;
}

/* A return address may be on the line after its call; the address of a fault is exact. */
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data)
{
	uintptr_t *slot = (uintptr_t *)_Unwind_GetCFA(context) - 1;
	struct stack *stack = data;
	int is_exact = 0;
	uintptr_t pc = _Unwind_GetIPInfo(context, &is_exact);

	if (pc) {
		stack->is_predictable = stack->is_predictable && !is_exact && load(slot) == pc;
		stack->slots[stack->depth] = slot;
		stack->pcs[stack->depth++] = pc - !is_exact;
	}
	return stack->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind(struct stack *stack)
{
	stack->depth = 0;
	stack->is_predictable = true;
	_Unwind_Backtrace(add_frame, stack);
}

static int read_unloads(struct dl_phdr_info *object, size_t size __always_unused, void *unloads)
{
	*(uint64_t *)unloads = object->dlpi_subs;
	return 1;
}

/* A digest that changes whenever a shared object is unloaded. */
static uint64_t generation(void)
{
	uint64_t unloads = 0;

	dl_iterate_phdr(read_unloads, &unloads);
	return vck_mix(0, unloads + 1);
}

/* On entry the frame's address is one in memory. */
static int find_module(struct dl_phdr_info *object, size_t size __always_unused, void *data)
{
	struct vck_frame *frame = data;
	uint64_t address = frame->address - object->dlpi_addr;

	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz) {
			frame->module = vck_module_of(object->dlpi_name);
			frame->address = address;
			return 1;
		}
	}
	return 0;
}

/* NULL for code that no file holds, such as a compiler's output at run time. */
static struct vck_frame *frame_at(uint64_t now, uintptr_t pc)
{
	static struct vck_table frames;
	struct vck_frame *frame = vck_table_get(&known_frames, vck_mix(now, pc));
	struct vck_frame found = { .address = pc };
	uint64_t key;

	if (frame || !dl_iterate_phdr(find_module, &found))
		return frame;
	key = vck_mix(vck_mix(0, (uintptr_t)found.module), found.address);
	frame = vck_table_get(&frames, key);
	if (!frame) {
		frame = vck_table_set(&frames, key, vob_zalloc(sizeof(*frame)));
		*frame = found;
	}
	return vck_cache_set(&known_frames, vck_mix(now, pc), frame);
}

const char *vck_native_front_end(void)
{
	const char *front_end = NULL;
	uint64_t now = generation();
	struct stack stack;

	unwind(&stack);
	for (size_t i = 0; i < stack.depth && !front_end; i++) {
		const struct vck_frame *frame = frame_at(now, stack.pcs[i]);

		if (frame)
			front_end = vck_module_front_end(frame->module);
	}
	return front_end;
}

/* Unwind, and remember the path that starts at @key for the slots above @base. */
static noinline struct vck_site *learn_site(uint64_t now, uint64_t key, const uintptr_t *base)
{
	struct vck_frame *frames[MAX_FRAMES];
	struct vck_site *site;
	struct stack stack;
	size_t depth = 0;

	unwind(&stack);
	for (size_t i = 0; i < stack.depth; i++) {
		struct vck_frame *frame = frame_at(now, stack.pcs[i]);

		if (frame && !vck_module_is_runtime(frame->module))
			frames[depth++] = frame;
	}
	site = vck_site_intern(frames, depth, vck_native_front_end);
	if (!stack.is_predictable)
		return site;
	for (size_t i = 0; i < stack.depth; i++) {
		if (stack.slots[i] > base) {
			vck_cache_set(&known_paths, key, stack.slots[i]);
			key = vck_mix(key, stack.pcs[i] + 1);
		}
	}
	vck_cache_set(&known_paths, key, (char *)site + IS_SITE);
	return site;
}

struct vck_site *vck_native_site(void)
{
	const uintptr_t *base = __builtin_frame_address(0);
	const uint64_t now = generation(), first = vck_mix(now, (uintptr_t)base);
	uint64_t key = first;
	char *next;

	while ((next = vck_table_get(&known_paths, key))) {
		if ((uintptr_t)next & IS_SITE)
			return (struct vck_site *)(next - IS_SITE);
		key = vck_mix(key, load((uintptr_t *)next));
	}
	return learn_site(now, first, base);
}
