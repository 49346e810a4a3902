// SPDX-License-Identifier: MIT
#include "site.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "runtime/core.h"
#include "support.h"

__thread struct vck_site *vck_forward_site;

/* Code that is not the user's, by its library or its source file; and whose it is. */
static const struct foreign {
	const char *pattern;
	enum vck_dialect dialect;
} foreign[] = {
	{ "*/libascendcl.so*", VCK_ACL },
	{ "*/QAicApi*.hpp", VCK_QAIC },
	{ "*/vaccel-qaic/*.hpp", VCK_QAIC },
	{ "*/libtorch*.so", VCK_TORCH },
	{ "*/libc10.so", VCK_TORCH },
	{ "*/vaccel/torch/*.so", VCK_TORCH },
	{ "*/torch/include/*", VCK_TORCH },
	{ "*/libphi*.so", VCK_PADDLE },
	{ "*/lib*paddle*.so*", VCK_PADDLE },
	{ "*/vaccel/paddle/*.so", VCK_PADDLE },
	/* The runtime, and the system. */
	{ "*/libvaccel*.so*", VCK_C },
	{ "*/libc.so*", VCK_C },
	{ "*/libstdc++.so*", VCK_C },
	{ "*/lib[at]san.so*", VCK_C },
	{ "/usr/include/*", VCK_C },
};

static const struct foreign *foreign_code(const char *path)
{
	for (size_t i = 0; path && i < ARRAY_SIZE(foreign); i++)
		if (!fnmatch(foreign[i].pattern, path, 0))
			return &foreign[i];
	return NULL;
}

static const struct foreign *foreign_frame(const void *frame)
{
	Dl_info info;

	return dladdr(frame, &info) ? foreign_code(info.dli_fname) : NULL;
}

struct stack {
	void *frames[VCK_MAX_FRAMES];
	size_t depth;
};

/* A return address may be on the line after its call; the address of a fault is exact. */
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data)
{
	struct stack *stack = data;
	int is_exact = 0;
	uintptr_t pc = _Unwind_GetIPInfo(context, &is_exact);

	if (pc)
		stack->frames[stack->depth++] = (void *)(pc - !is_exact);
	return stack->depth < VCK_MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static enum vck_dialect dialect_of(void *const *frames, size_t depth)
{
	for (size_t i = 0; i < depth; i++) {
		const struct foreign *code = foreign_frame(frames[i]);

		if (code && code->dialect != VCK_C)
			return code->dialect;
	}
	return VCK_C;
}

enum vck_dialect vck_native_dialect(void)
{
	struct stack stack = { .depth = 0 };

	_Unwind_Backtrace(add_frame, &stack);
	return dialect_of(stack.frames, stack.depth);
}

/* Every frame of every command is looked up, so this is a hash table, kept at most half full. */
static struct vck_site **sites;
static size_t site_count, site_room;

static struct vck_site **slot_for(void *const *frames, size_t depth)
{
	size_t size = depth * sizeof(*frames);

	for (uint64_t i = vck_digest(1, frames, size);; i++) {
		struct vck_site **slot = &sites[i & (site_room - 1)];

		if (!*slot || ((*slot)->depth == depth && !memcmp((*slot)->frames, frames, size)))
			return slot;
	}
}

static void grow_sites(void)
{
	struct vck_site **old = sites;
	size_t old_room = site_room;

	site_room = old_room ? 2 * old_room : 64;
	sites = vck_zalloc(site_room * sizeof(struct vck_site *));
	for (size_t i = 0; i < old_room; i++)
		if (old[i])
			*slot_for(old[i]->frames, old[i]->depth) = old[i];
	free(old);
}

struct vck_site *vck_site_intern(void *const *frames, size_t depth, bool *is_new)
{
	struct vck_site **slot;

	if (2 * site_count >= site_room)
		grow_sites();
	slot = slot_for(frames, depth);
	*is_new = !*slot;
	if (*is_new) {
		*slot = vck_zalloc(sizeof(**slot) + depth * sizeof(*frames));
		(*slot)->depth = depth;
		memcpy((*slot)->frames, frames, depth * sizeof(*frames));
		site_count++;
	}
	return *slot;
}

/*
 * In a Python program, a thread with no Python frames is a framework's worker, such
 * as autograd's. The line that set it to work is the last one seen.
 */
struct vck_site *vck_site_here(void)
{
	static struct vck_site *last_in_python;
	struct vck_site *site = vck_python_site();
	struct stack stack;
	bool is_new;

	if (site)
		last_in_python = site;
	if (last_in_python)
		return last_in_python;
	stack.depth = 0;
	_Unwind_Backtrace(add_frame, &stack);
	return vck_site_intern(stack.frames, stack.depth, &is_new);
}

/* Only what is in the files themselves: libdw's own search may ask a server. */
static int no_separate_debug_info(Dwfl_Module *module __always_unused, void **data __always_unused,
				  const char *name __always_unused, Dwarf_Addr base __always_unused,
				  const char *file __always_unused,
				  const char *link __always_unused, GElf_Word crc __always_unused,
				  char **path __always_unused)
{
	return -1;
}

static Dwfl *read_modules(void)
{
	static const Dwfl_Callbacks callbacks = {
		.find_elf = dwfl_linux_proc_find_elf,
		.find_debuginfo = no_separate_debug_info,
	};
	static Dwfl *dwfl;

	if (!dwfl)
		dwfl = dwfl_begin(&callbacks);
	dwfl_report_begin(dwfl);
	dwfl_linux_proc_report(dwfl, getpid());
	dwfl_report_end(dwfl, NULL, NULL);
	return dwfl;
}

/* Move a place inside an inlined function to where that was called. */
static void step_out(Dwarf_Die *unit, Dwarf_Die *inlined, struct vck_place *place)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(unit, &files, NULL) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line))
		return;
	place->file = dwarf_filesrc(files, file, NULL, NULL);
	place->line = (int)line;
}

static bool is_users(struct vck_place *place)
{
	const struct foreign *code = foreign_code(place->file);

	if (code && place->dialect == VCK_C)
		place->dialect = code->dialect;
	return !code;
}

/* Find the innermost function at @pc, inlined ones included, that is the user's. */
static bool find_line(Dwfl_Module *module, Dwarf_Addr pc, struct vck_place *place)
{
	Dwarf_Die *unit, *innermost = NULL, *scopes = NULL;
	Dwarf_Addr bias;
	int count = 0;

	place->file = dwfl_lineinfo(dwfl_module_getsrc(module, pc), NULL, &place->line, NULL, NULL,
				    NULL);
	place->function = dwfl_module_addrname(module, pc);
	unit = dwfl_module_addrdie(module, pc, &bias);
	if (unit && dwarf_getscopes(unit, pc - bias, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count; i++) {
		int tag = dwarf_tag(&scopes[i]);

		if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_subprogram)
			continue;
		if (tag == DW_TAG_subprogram || is_users(place)) {
			place->function = dwarf_diename(&scopes[i]) ?: place->function;
			break;
		}
		step_out(unit, &scopes[i], place);
	}
	free(innermost);
	free(scopes);
	return is_users(place);
}

static void resolve(struct vck_site *site)
{
	struct vck_place *place = &site->place;
	Dwfl *dwfl = read_modules();
	Dwfl_Module *module = NULL;
	Dwarf_Addr pc = 0, base = 0;
	char *text;

	place->dialect = dialect_of(site->frames, site->depth);
	for (size_t i = 0; i < site->depth && !module; i++) {
		pc = (uintptr_t)site->frames[i];
		module = foreign_frame(site->frames[i]) ? NULL : dwfl_addrmodule(dwfl, pc);
		if (module && !find_line(module, pc, place))
			module = NULL;
	}
	if (!module) {
		*place = (struct vck_place){ .file = "", .dialect = place->dialect };
		text = vck_format("an unknown place");
	} else if (place->file) {
		text = vck_format("%s:%d", place->file, place->line);
	} else {
		place->file = dwfl_module_info(module, NULL, &base, NULL, NULL, NULL, NULL, NULL);
		text = vck_format("%s+%#lx (build it with -g for a line)", place->file, pc - base);
	}
	place->text = vck_intern(text);
	place->file = vck_intern(place->file);
	place->function = place->function ? vck_intern(place->function) : NULL;
	free(text);
}

const struct vck_place *vck_site_place(struct vck_site *site)
{
	if (!site->place.text)
		resolve(site);
	return &site->place;
}
