// SPDX-License-Identifier: MIT
/*
 * Whose code a Python file is. A folder's name decides nothing. A framework is known by the files
 * that it holds, installed code by the interpreter's own paths or by an installer's record, and
 * all the rest is the user's.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "frame.h"
#include "front_end.h"
#include "observers/common/support.h"
#include "runtime/core.h"
#include "table.h"

#define PY_FILE_INPUT 257
#define FROZEN "<frozen "
/* Newer parts of the standard library. Frameworks wrap their deprecated functions with it. */
#define BACKPORTS "typing_extensions.py"

__asm__(".pushsection .rodata\n"
	"installed_py: .incbin \"lib/observers/checker/installed.py\"\n"
	".byte 0\n"
	".popsection");
extern const char installed_py[] __attribute__((visibility("hidden")));

/* Python programs call every front end through NumPy, as they do through the standard library. */
static const struct vck_property numpy = { .value = "numpy/_pytesttester.py" };

static struct {
	void *(*new_dict)(void);
	void *(*run)(const char *source, int start, void *globals, void *locals, void *flags);
	void *(*item)(void *dict, const char *key);
	int (*read_bytes)(void *bytes, char **data, ssize_t *size);
	void (*release)(void *object);
	int (*raised)(void *type);
	void (*print_error)(void *context);
	void **exception;
} python;

/* The answer of installed.py: texts of an owner's letter and a path, up to an empty one. */
static const char *_Atomic interpreter_paths = "";

/* In the main thread, with the GIL. Only the likes of KeyboardInterrupt reach the program. */
static int run_script(void *unused __always_unused)
{
	void *globals = python.new_dict();
	void *result = globals ? python.run(installed_py, PY_FILE_INPUT, globals, globals, NULL) :
				 NULL;
	ssize_t size;
	char *data;

	if (result && !python.read_bytes(python.item(globals, "paths"), &data, &size))
		interpreter_paths = memcpy(vob_zalloc(size + 1), data, size);
	python.release(result);
	python.release(globals);
	if (!result && !python.raised(*python.exception))
		return -1;
	if (!result)
		python.print_error(NULL);
	return 0;
}

void vck_ask_for_installed_paths(void)
{
	int (*add_pending_call)(int (*call)(void *), void *argument) = dlsym(RTLD_DEFAULT,
									     "Py_AddPendingCall");

	python.new_dict = dlsym(RTLD_DEFAULT, "PyDict_New");
	python.run = dlsym(RTLD_DEFAULT, "PyRun_StringFlags");
	python.item = dlsym(RTLD_DEFAULT, "PyDict_GetItemString");
	python.read_bytes = dlsym(RTLD_DEFAULT, "PyBytes_AsStringAndSize");
	python.release = dlsym(RTLD_DEFAULT, "Py_DecRef");
	python.raised = dlsym(RTLD_DEFAULT, "PyErr_ExceptionMatches");
	python.print_error = dlsym(RTLD_DEFAULT, "PyErr_WriteUnraisable");
	python.exception = dlsym(RTLD_DEFAULT, "PyExc_Exception");
	add_pending_call(run_script, NULL);
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* The longest path decides, since packages may be installed inside the standard library. */
static enum vck_owner owner_by_path(const char *file)
{
	enum vck_owner owner = VCK_USER;
	size_t longest = 0;

	for (const char *entry = interpreter_paths; *entry; entry += strlen(entry) + 1) {
		size_t length = strlen(entry + 1);

		if (length > longest && starts_with(file, entry + 1) &&
		    (file[length] == '/' || !file[length])) {
			owner = *entry == 'P' ? VCK_PLATFORM : VCK_LIBRARY;
			longest = length;
		}
	}
	return owner;
}

/* Whether @rest is in the package that @marker, PACKAGE/FILE, names, and @folder has that file. */
static bool is_in_package(const char *folder, const char *rest, const char *marker)
{
	char *path;
	bool found;

	if (strncmp(rest, marker, strcspn(marker, "/") + 1) != 0)
		return false;
	path = vob_format("%s%s", folder, marker);
	/* A process that has given up its privileges may no longer see what it imported. */
	found = !access(path, F_OK) || errno == EACCES;
	free(path);
	return found;
}

/* The registration of the package that holds the file @folder + @rest, or NULL. */
static const struct vck_property *package_in(const char *folder, const char *rest)
{
	for (const struct vck_property *entry = vck_properties(); entry; entry = entry->older)
		if (entry->key == VACCEL_CHECK_PYTHON_PACKAGE &&
		    is_in_package(folder, rest, entry->value))
			return entry;
	return is_in_package(folder, rest, numpy.value) ? &numpy : NULL;
}

static bool record_lists(const char *folder, const char *distribution, const char *rest)
{
	char *path = vob_format("%s%s/RECORD", folder, distribution), *line = NULL;
	FILE *record = fopen(path, "re");
	bool listed = false;
	size_t size = 0;

	while (record && !listed && getline(&line, &size, record) > 0)
		listed = starts_with(line, rest) && line[strlen(rest)] == ',';
	if (record)
		fclose(record);
	free(line);
	free(path);
	return listed;
}

/* Whether an installer put the file into this folder, as `pip install --target` does. */
static bool is_recorded_in(const char *folder, const char *rest)
{
	DIR *listing = opendir(*folder ? folder : ".");
	const struct dirent *entry;
	bool recorded = false;

	while (listing && !recorded && (entry = readdir(listing)))
		recorded = !fnmatch("*.dist-info", entry->d_name, 0) &&
			   record_lists(folder, entry->d_name, rest);
	if (listing)
		closedir(listing);
	return recorded;
}

/* Each folder above the file might be the one that its package was imported from. */
static void classify(const char *file, struct vck_place *place)
{
	place->owner = owner_by_path(file);
	for (const char *rest = file; rest;
	     rest = strchr(rest, '/') ? strchr(rest, '/') + 1 : NULL) {
		char *folder = vob_format("%.*s", (int)(rest - file), file);
		const struct vck_property *package = package_in(folder, rest);

		if (!package && place->owner != VCK_LIBRARY && is_recorded_in(folder, rest))
			place->owner = VCK_LIBRARY;
		free(folder);
		if (place->owner == VCK_LIBRARY && !strcmp(rest, BACKPORTS))
			place->owner = VCK_PLATFORM;
		if (package) {
			place->owner = VCK_PLATFORM;
			place->front_end = package->front_end;
			return;
		}
	}
}

/* Code with no file, such as "<string>", is the user's; a frozen module is the interpreter's. */
static void classify_file(struct vck_place *place)
{
	char *real;

	if (*place->file == '<') {
		place->owner = starts_with(place->file, FROZEN) ? VCK_PLATFORM : VCK_USER;
		return;
	}
	classify(place->file, place);
	real = realpath(place->file, NULL);
	if (real && place->owner == VCK_USER && strcmp(real, place->file) != 0)
		classify(real, place);
	free(real);
}

void vck_describe_python(struct vck_frame *frame)
{
	static struct vck_table first_places;
	struct vck_place *place = frame->places;
	uint64_t key = vck_mix(0, (uintptr_t)place->file);
	const struct vck_place *same_file = vck_table_get(&first_places, key);
	char *text = vob_format("%s:%d", place->file, place->line);

	if (same_file) {
		place->owner = same_file->owner;
		place->front_end = same_file->front_end;
	} else {
		classify_file(vck_table_set(&first_places, key, place));
	}
	place->text = vob_intern(text);
	frame->place_count = 1;
	free(text);
}
