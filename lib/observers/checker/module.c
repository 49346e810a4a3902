// SPDX-License-Identifier: MIT
/*
 * Executables and shared objects, and the source lines of their code. Lines are read from the
 * file and not from memory, since the code may have been unloaded by the time of a report.
 */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frame.h"
#include "front_end.h"
#include "observers/common/support.h"
#include "runtime/core.h"
#include "table.h"

#define RUNTIME "*/libvaccelrt.so*"

/* Shared objects and source files whose frames are skipped, besides those of front ends. */
static const char *const system_files[] = {
	"*/libvaccel*.so*", "*/libc.so*",	"*/ld-linux*.so*",
	"*/libstdc++.so*",  "*/lib[at]san.so*", "/usr/include/*",
};

/**
 * struct vck_module - one version of a file of code
 * @name: its real path.
 * @path: by which to open it.
 * @version: of the file when its code was first met.
 * @loaded_as: its path as the dynamic loader has it, which may be a link.
 * @registered: what a front end has registered it under, or NULL.
 * @properties: the value of vck_properties() when @registered was looked up.
 * @is_runtime: it is this library.
 * @elf: opened for the first report.
 */
struct vck_module {
	const char *name;
	const char *path;
	uint64_t version;
	const char *loaded_as;
	const struct vck_property *registered;
	const struct vck_property *properties;
	bool is_runtime;
	Dwfl_Module *elf;
};

static bool is_system_file(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(system_files); i++)
		if (!fnmatch(system_files[i], path, 0))
			return true;
	return false;
}

static const struct vck_property *registration_of(const char *path)
{
	return vck_property_matching(VACCEL_CHECK_NATIVE_FILES, path);
}

/* A front end may be loaded after one of its framework's libraries was first seen on a stack. */
static const struct vck_property *module_registration(struct vck_module *module)
{
	if (module->properties != vck_properties()) {
		module->properties = vck_properties();
		module->registered = registration_of(module->loaded_as) ?:
					     registration_of(module->name);
	}
	return module->registered;
}

/* A digest that changes when the file is written or replaced. */
static uint64_t version_of(const char *path)
{
	struct stat file = { 0 };

	stat(path, &file);
	return vob_digest(vck_mix(vck_mix(1, file.st_ino), file.st_size), &file.st_mtim,
			  sizeof(file.st_mtim));
}

struct vck_module *vck_module_of(const char *name)
{
	static struct vck_table modules;
	const char *path = *name ? name : "/proc/self/exe";
	uint64_t version = version_of(path), key = vob_digest(version, name, strlen(name));
	struct vck_module *module = vck_table_get(&modules, key);
	char *real;

	if (module)
		return module;
	real = realpath(path, NULL);
	module = vob_zalloc(sizeof(*module));
	module->name = vob_intern(real ?: path);
	module->path = *name ? module->name : path;
	module->version = version;
	module->loaded_as = vob_intern(name);
	module->is_runtime = !fnmatch(RUNTIME, module->name, 0);
	free(real);
	return vck_table_set(&modules, key, module);
}

const char *vck_module_front_end(struct vck_module *module)
{
	const struct vck_property *registered = module_registration(module);

	return registered ? registered->front_end : NULL;
}

bool vck_module_is_runtime(const struct vck_module *module)
{
	return module->is_runtime;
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

/* NULL if the file cannot be read, or no longer holds the code that ran. */
static Dwfl_Module *open_module(struct vck_module *module)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = no_separate_debug_info };
	Dwfl *session;
	int fd;

	if (version_of(module->path) != module->version)
		return NULL;
	if (module->elf)
		return module->elf;
	fd = open(module->path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	session = dwfl_begin(&callbacks);
	module->elf = dwfl_report_elf(session, module->name, module->path, fd, 0, true);
	if (module->elf) {
		dwfl_report_end(session, NULL, NULL);
	} else {
		dwfl_end(session);
		close(fd);
	}
	return module->elf;
}

static void add_place(struct vck_frame *frame, const char *file, int line, const char *function)
{
	struct vck_module *module = frame->module;
	const struct vck_property *registered = module_registration(module);
	bool skipped = registered || is_system_file(module->loaded_as) ||
		       is_system_file(module->name);
	Dwarf_Addr base = 0;
	char *text;

	/* Code from a header is compiled into the user's program, and is known by its source. */
	if (!skipped && file) {
		registered = registration_of(file);
		skipped = registered || is_system_file(file);
	}
	if (module->elf)
		dwfl_module_info(module->elf, NULL, &base, NULL, NULL, NULL, NULL, NULL);
	if (file)
		text = vob_format("%s:%d", file, line);
	else
		text = vob_format("%s+%#" PRIx64 "%s", module->name, frame->address - base,
				  skipped || !module->elf ? "" : " (build it with -g for a line)");
	frame->places = vob_resize(frame->places, frame->place_count + 1, sizeof(*frame->places));
	frame->places[frame->place_count++] = (struct vck_place){
		.file = vob_intern(file ?: module->name),
		.function = function ? vob_intern(function) : NULL,
		.text = vob_intern(text),
		.line = line,
		.owner = skipped ? VCK_PLATFORM : VCK_USER,
		.front_end = registered ? registered->front_end : NULL,
	};
	free(text);
}

/* Where an inlined function was called. */
static void step_out(Dwarf_Die *unit, Dwarf_Die *inlined, const char **file, int *line)
{
	Dwarf_Word file_index, call_line;
	Dwarf_Attribute attribute;
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(unit, &files, NULL) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file_index) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &call_line))
		return;
	*file = dwarf_filesrc(files, file_index, NULL, NULL);
	*line = (int)call_line;
}

void vck_describe_native(struct vck_frame *frame)
{
	Dwfl_Module *elf = open_module(frame->module);
	Dwarf_Die *unit, *innermost = NULL, *scopes = NULL;
	const char *file, *function;
	int count = 0, line = 0;
	Dwarf_Addr bias;

	if (!elf) {
		add_place(frame, NULL, 0, NULL);
		return;
	}
	file = dwfl_lineinfo(dwfl_module_getsrc(elf, frame->address), NULL, &line, NULL, NULL,
			     NULL);
	function = dwfl_module_addrname(elf, frame->address);
	unit = dwfl_module_addrdie(elf, frame->address, &bias);
	if (unit && dwarf_getscopes(unit, frame->address - bias, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count; i++) {
		if (dwarf_tag(&scopes[i]) == DW_TAG_subprogram) {
			function = dwarf_diename(&scopes[i]) ?: function;
			break;
		}
		if (dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine) {
			add_place(frame, file, line, dwarf_diename(&scopes[i]));
			step_out(unit, &scopes[i], &file, &line);
		}
	}
	add_place(frame, file, line, function);
	free(innermost);
	free(scopes);
}
