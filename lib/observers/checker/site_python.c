// SPDX-License-Identifier: MIT
/*
 * The calling thread's Python stack.
 *
 * Frameworks let go of the GIL before they call the runtime, and taking it back
 * under their locks could deadlock. But a thread's own frames stand still while it
 * is in C, so they are read in place, with only those calls of the interpreter that
 * read and allocate nothing. CPython has no public call for that walk, hence the
 * table of offsets.
 *
 * A stack is recognised by the addresses of its instructions. Those lie in code objects, whose
 * memory is reused once they are freed, as a notebook's cells are. So the code type's destructor
 * is wrapped, and what is known by address is dropped when code that was on a stack goes.
 */
#include <dlfcn.h>
#include <limits.h>

#include "frame.h"
#include "front_end.h"
#include "observers/common/support.h"
#include "runtime/core.h"
#include "table.h"

#define MAX_FRAMES 1024
#define NO_FIELD (-1)
#define TYPE_DEALLOC 48
#define CODE_FILENAME 112
#define CODE_NAME 120
#define FRAME_INSTRUCTION 56
/* A frame with this owner, or a later one, marks a call from C and has no code. */
#define OWNER_NOT_PYTHON 3

/* Byte offsets in 64-bit builds with a GIL. The frame is in a cframe if there is one. */
static const struct layout {
	unsigned long version;
	int cframe;
	int current_frame;
	int frame_code;
	int frame_previous;
	int frame_owner;
	int code_instructions;
} layouts[] = {
	{ 0x030b, 56, 8, 32, 48, 69, 184 },
	{ 0x030c, 56, 0, 0, 8, 70, 192 },
	{ 0x030d, NO_FIELD, 72, 0, 8, 70, 200 },
	{ 0x030e, NO_FIELD, 72, 0, 8, 74, 208 },
};

static struct {
	const struct layout *layout;
	int (*is_initialized)(void);
	char *(*thread_state)(void);
	int (*line_of)(void *code, int offset);
	ssize_t (*length)(void *text);
	uint32_t (*character)(void *text, ssize_t index);
	char *code_type;
	void (*free_code)(void *code);
} python;

/* The keys of both include the generation. */
static struct vck_table known_stacks, known_frames;

/* These two are shared with whichever thread frees code, which does not hold the lock. */
static _Atomic uint64_t generation = 1;
static _Atomic bool was_on_a_stack[1 << 16];

static _Atomic bool *mark_of(const void *code)
{
	return &was_on_a_stack[vck_mix(0, (uintptr_t)code) % ARRAY_SIZE(was_on_a_stack)];
}

static void free_code(void *code)
{
	if (*mark_of(code))
		generation++;
	python.free_code(code);
}

static bool attach(void)
{
	void (**destructor)(void *code) = (void *)(python.code_type + TYPE_DEALLOC);

	if (!python.is_initialized())
		return false;
	if (!python.free_code) {
		python.free_code = *destructor;
		__atomic_store_n(destructor, free_code, __ATOMIC_RELEASE);
		vck_ask_for_installed_paths();
	}
	return true;
}

/* The interpreter will hold pointers to this library's functions. */
static void stay_loaded(void)
{
	Dl_info library;

	if (dladdr(&python, &library))
		dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* If there is an interpreter, it is what loads this library. */
void vck_python_start(void)
{
	const unsigned long *version = dlsym(RTLD_DEFAULT, "Py_Version");
	bool has_no_gil = dlsym(RTLD_DEFAULT, "_Py_MergeZeroLocalRefcount");

	python.is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
	python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
	python.line_of = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
	python.length = dlsym(RTLD_DEFAULT, "PyUnicode_GetLength");
	python.character = dlsym(RTLD_DEFAULT, "PyUnicode_ReadChar");
	python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
	for (size_t i = 0; version && !has_no_gil && i < ARRAY_SIZE(layouts); i++)
		if (layouts[i].version == *version >> 16)
			python.layout = &layouts[i];
	if (python.layout) {
		stay_loaded();
		attach();
	}
}

/* References in frames may carry tags in their low bits. */
static char *field(const char *object, int offset)
{
	return (char *)(*(const uintptr_t *)(object + offset) & ~(uintptr_t)1);
}

/* The interpreter would allocate to make UTF-8. */
static const char *read_text(void *text)
{
	char utf8[PATH_MAX], *out = utf8;

	for (ssize_t i = 0; i < python.length(text) && out + 5 < utf8 + sizeof(utf8); i++) {
		uint32_t c = python.character(text, i);
		int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

		*out++ = (char)(more ? 0xff80 >> more | c >> 6 * more : c);
		while (more--)
			*out++ = (char)(0x80 | (c >> 6 * more & 0x3f));
	}
	*out = '\0';
	return vob_intern(utf8);
}

static struct vck_frame *frame_of_line(const char *file, const char *function, int line)
{
	static struct vck_table frames;
	uint64_t key = vck_mix(vck_mix(vck_mix(0, (uintptr_t)file), (uintptr_t)function), line);
	struct vck_frame *frame = vck_table_get(&frames, key);

	if (frame)
		return frame;
	frame = vob_zalloc(sizeof(*frame));
	frame->places = vob_zalloc(sizeof(*frame->places));
	*frame->places = (struct vck_place){ .file = file, .function = function, .line = line };
	return vck_table_set(&frames, key, frame);
}

static struct vck_frame *read_frame(uint64_t now, const char *raw)
{
	char *code = field(raw, python.layout->frame_code);
	const char *instruction = field(raw, FRAME_INSTRUCTION);
	uint64_t key = vck_mix(now, (uintptr_t)instruction);
	struct vck_frame *frame = vck_table_get(&known_frames, key);

	if (frame)
		return frame;
	*mark_of(code) = true;
	frame = frame_of_line(
		read_text(field(code, CODE_FILENAME)), read_text(field(code, CODE_NAME)),
		python.line_of(code, instruction - code - python.layout->code_instructions));
	return vck_cache_set(&known_frames, key, frame);
}

/* The first frame from @raw outwards that runs Python code, or NULL. */
static const char *python_frame(const char *raw)
{
	while (raw && raw[python.layout->frame_owner] >= OWNER_NOT_PYTHON)
		raw = field(raw, python.layout->frame_previous);
	return raw;
}

static const char *caller_of(const char *raw)
{
	return python_frame(field(raw, python.layout->frame_previous));
}

static const char *python_front_end(void)
{
	const char *native = vck_native_front_end();

	return vck_property_of(native, VACCEL_CHECK_IN_PYTHON) ?: native;
}

static noinline struct vck_site *read_stack(uint64_t now, const char *raw)
{
	static struct vck_frame *frames[MAX_FRAMES];
	size_t depth = 0;

	for (; raw && depth < MAX_FRAMES; raw = caller_of(raw))
		frames[depth++] = read_frame(now, raw);
	return vck_site_intern(frames, depth, python_front_end);
}

static const char *innermost_frame(void)
{
	const struct layout *layout = python.layout;
	char *holder = layout && attach() ? python.thread_state() : NULL;

	if (holder && layout->cframe != NO_FIELD)
		holder = field(holder, layout->cframe);
	return holder ? python_frame(field(holder, layout->current_frame)) : NULL;
}

struct vck_site *vck_python_site(void)
{
	const char *const innermost = innermost_frame(), *raw = innermost;
	const uint64_t now = vck_mix(0, generation);
	uint64_t key = now;

	if (!innermost)
		return NULL;
	for (size_t depth = 0; raw && depth < MAX_FRAMES; depth++, raw = caller_of(raw))
		key = vck_mix(key, (uintptr_t)field(raw, FRAME_INSTRUCTION));
	return vck_table_get(&known_stacks, key) ?:
		       vck_cache_set(&known_stacks, key, read_stack(now, innermost));
}
