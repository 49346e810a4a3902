/* SPDX-License-Identifier: MIT */
/* What the files that read stacks and name their lines share. See site.h. */
#ifndef VCK_FRAME_H
#define VCK_FRAME_H

#include <stdint.h>

#include "site.h"

/**
 * struct vck_frame - one call in the program's code
 * @module: the executable or shared object, or NULL for Python code.
 * @address: within that module's file.
 * @places: innermost first; inlining gives a native frame several. A Python frame has its file,
 *	function and line from the start, and the rest is filled in for a report.
 * @place_count: 0 until then.
 */
struct vck_frame {
	struct vck_module *module;
	uint64_t address;
	struct vck_place *places;
	size_t place_count;
};

/* site.c: the one site with these frames, innermost first. Only a new one asks for its front end. */
struct vck_site *vck_site_intern(struct vck_frame *const *frames, size_t depth,
				 const char *(*front_end)(void));

/* site_native.c */
struct vck_site *vck_native_site(void);
/* The front end among this thread's native frames, or NULL. */
const char *vck_native_front_end(void);

/* module.c: the file that code was loaded from. The program's own has the name "". */
struct vck_module *vck_module_of(const char *name);
const char *vck_module_front_end(struct vck_module *module);
bool vck_module_is_runtime(const struct vck_module *module);
void vck_describe_native(struct vck_frame *frame);

/* site_python.c */
/* NULL unless this thread is running Python code, of a version that can be read. */
struct vck_site *vck_python_site(void);

/* installed.c: have the interpreter say, when it next can, where it keeps installed code. */
void vck_ask_for_installed_paths(void);
void vck_describe_python(struct vck_frame *frame);

#endif
