/* SPDX-License-Identifier: MIT */
/* Where in the user's program a call was made. Sites and places last for ever. */
#ifndef VCK_SITE_H
#define VCK_SITE_H

#include <stdbool.h>
#include <stddef.h>

/* Whose calls a report should recommend. */
enum vck_dialect {
	VCK_C,
	VCK_PYTHON,
	VCK_ACL,
	VCK_ACL_PYTHON,
	VCK_QAIC,
	VCK_TORCH,
	VCK_PADDLE,
};

/**
 * struct vck_place - a line of the user's source; the texts are interned
 * @file: with no debug information, the program or library.
 * @function: or NULL.
 * @text: "FILE:LINE", or with no line, "FILE+OFFSET".
 * @line: or 0.
 * @dialect: the front end that the call came through.
 */
struct vck_place {
	const char *file;
	const char *function;
	const char *text;
	int line;
	enum vck_dialect dialect;
};

#define VCK_MAX_FRAMES 32

/* Taking one is cheap, and its place is worked out only for a report. */
struct vck_site {
	struct vck_place place;
	bool is_users;
	size_t depth;
	void *frames[];
};

/* See vaccel_check_set_forward_site(). */
extern __thread struct vck_site *vck_forward_site;

struct vck_site *vck_site_here(void);
const struct vck_place *vck_site_place(struct vck_site *site);

/* For the two files that read stacks. */

/* The site with these frames, and whether it is new. */
struct vck_site *vck_site_intern(void *const *frames, size_t depth, bool *is_new);

/* The front end among this thread's native frames, or VCK_C. */
enum vck_dialect vck_native_dialect(void);

/* NULL unless this thread is running Python code, of a version that can be read. */
struct vck_site *vck_python_site(void);

#endif
