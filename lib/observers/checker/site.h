/* SPDX-License-Identifier: MIT */
/*
 * Where in the program a call was made.
 *
 * A site is a thread's whole stack: its Python frames if it has any, else its native ones. Every
 * command takes one, so equal stacks share a site and taking it costs a few instructions a frame.
 * Source lines, and whose code each is, are worked out only for a report. Sites, frames and places
 * last for ever, and stay right after their code is freed or unloaded.
 */
#ifndef VCK_SITE_H
#define VCK_SITE_H

#include <stdbool.h>
#include <stddef.h>

enum vck_owner {
	VCK_USER,
	/* An installed package. */
	VCK_LIBRARY,
	/* vaccel, what a front end has registered, NumPy, or a language's standard library. */
	VCK_PLATFORM,
};

/**
 * struct vck_place - a line of source; the texts are interned
 * @file: with no debug information, the program or shared object.
 * @function: or NULL.
 * @text: "FILE:LINE", or with no line, "FILE+OFFSET".
 * @line: or 0.
 * @owner: whose code it is.
 * @front_end: the name of the front end that it belongs to, or NULL.
 */
struct vck_place {
	const char *file;
	const char *function;
	const char *text;
	int line;
	enum vck_owner owner;
	const char *front_end;
};

/**
 * struct vck_location - a site, as a report shows it
 * @place: the innermost line that is not the platform's, if there is one.
 * @user: the innermost line of the user's own, or NULL.
 * @front_end: the name of the front end that the call came through, or NULL.
 * @forward: for work of a backward pass, the forward call; else NULL.
 * @replay: for work in a graph, the launch; the rest is then about its capture. Else NULL.
 * @depth: of the stack.
 * @stack: every line, innermost first.
 */
struct vck_location {
	const struct vck_place *place;
	const struct vck_place *user;
	const char *front_end;
	const struct vck_location *forward;
	const struct vck_location *replay;
	size_t depth;
	const struct vck_place **stack;
};

struct vck_site;

/* See vaccel_check_set_forward_site(). */
extern __thread struct vck_site *vck_forward_site;

/* Look for a Python interpreter, before the first site is taken. The second does so only once. */
void vck_python_start(void);
void vck_prepare_sites(void);

struct vck_site *vck_site_here(void);

/* Work that was captured at @captured, in a launch at @launch. That may be NULL. */
struct vck_site *vck_site_replayed(struct vck_site *captured, struct vck_site *launch);

/* The site that the gradient of this thread's present work should name as its forward call. */
struct vck_site *vck_site_for_gradient(void);

/* The front end by the shared objects on the stack. Unlike vck_locate(), this reads no file. */
const char *vck_site_front_end(const struct vck_site *site);

const struct vck_location *vck_locate(struct vck_site *site);

/* The site of a location in another process, which must last for ever. */
struct vck_site *vck_site_at(struct vck_location *location);

#endif
