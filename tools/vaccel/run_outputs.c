// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npy.h"
#include "output.h"
#include "run.h"

#define MAX_STEM (NAME_MAX - sizeof(".npy") + 1)
#define SUFFIX_ROOM 8

struct output_file {
	const char *name;
	char stem[MAX_STEM + 1];
	char path[PATH_MAX];
};

void run_check_folder(const struct run *run)
{
	char copy[PATH_MAX], *path = copy;
	struct stat status;
	int missing;

	if (!*run->folder || strlen(run->folder) >= PATH_MAX - NAME_MAX - 1)
		die("\"%s\" is no folder for the outputs", run->folder);
	stpcpy(copy, run->folder);
	while ((missing = stat(path, &status)) && errno == ENOENT && strcmp(path, "."))
		path = dirname(path);
	if (!missing && !S_ISDIR(status.st_mode))
		errno = ENOTDIR;
	else if (!missing && !access(path, W_OK | X_OK))
		return;
	die("%s: cannot hold the outputs: %s", run->folder, strerror(errno));
}

static const struct input *batched_input(const struct run *run)
{
	for (size_t i = 0; i < run->info.inputs; i++)
		if (run->inputs[i].rows)
			return &run->inputs[i];
	return NULL;
}

static const char *output_name(const struct run *run, size_t index)
{
	struct vaccel_port_info port = { .size = sizeof(port) };

	must(vaccel_model_get_port(run->model, VACCEL_PORT_OUTPUT, index, &port));
	return port.name;
}

/* An output with a row for each row of the batch is joined; any other gets an axis for the batch. */
static void start_joined(struct run *run, size_t index, const struct input *input)
{
	struct vaccel_array *all = &run->outputs[index];

	if (all->rank && all->dims[0] == input->rows) {
		all->dims[0] = input->array.dims[0];
		all->bytes = all->bytes / input->rows * all->dims[0];
		return;
	}
	if (input->array.dims[0] % input->rows || all->rank == VACCEL_MAX_RANK)
		die("%s: output \"%s\" is %s for %" PRId64 " rows, so its batches cannot be joined",
		    run->path, output_name(run, index), array_text(all), input->rows);
	memmove(all->dims + 1, all->dims, all->rank++ * sizeof(*all->dims));
	all->dims[0] = run->batches;
	all->bytes *= run->batches;
}

void run_keep_output(struct run *run, size_t index, int64_t batch, const struct vaccel_array *array)
{
	const struct input *input = batched_input(run);
	struct vaccel_array *all = &run->outputs[index];
	uint64_t each, size;

	if (!input) {
		*all = *array;
		return;
	}
	if (!batch) {
		*all = *array;
		start_joined(run, index, input);
		all->data = must_allocate(1, all->bytes);
	}
	each = all->rank > array->rank ? all->bytes / run->batches :
					 all->bytes / all->dims[0] * input->rows;
	size = batch == run->batches - 1 ? all->bytes - batch * each : each;
	if (array->bytes != each && array->bytes != size)
		die("%s: output \"%s\" changes its shape, so its batches cannot be joined",
		    run->path, output_name(run, index));
	if (size)
		memcpy((char *)all->data + batch * each, array->data, size);
}

/* No separators or control characters, and not hidden, empty or too long. */
static void make_safe(char stem[MAX_STEM + 1], const char *name)
{
	size_t length = strlen(name);

	if (length > MAX_STEM)
		for (length = MAX_STEM - SUFFIX_ROOM; length && (name[length] & 0xc0) == 0x80;)
			length--;
	stpcpy(stem, "_");
	for (size_t i = 0; i < length; i++) {
		unsigned char c = name[i];

		stem[i] = c < ' ' || c == 0x7f || c == '/' || c == '\\' || (!i && c == '.') ? '_' :
											      c;
		stem[i + 1] = 0;
	}
}

static bool is_taken(const struct output_file *files, size_t count, const char *stem)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(files[i].stem, stem))
			return true;
	return false;
}

/* Names that are safe as they are get their files first. */
static void choose_names(const struct run *run, struct output_file *files)
{
	size_t count = run->info.outputs;
	char safe[MAX_STEM + 1], stem[MAX_STEM + 16];

	for (size_t i = 0; i < count; i++) {
		files[i].name = output_name(run, i);
		make_safe(safe, files[i].name);
		if (!strcmp(safe, files[i].name) && !is_taken(files, count, safe))
			stpcpy(files[i].stem, safe);
	}
	for (struct output_file *file = files; file < files + count; file++) {
		make_safe(safe, file->name);
		stpcpy(stem, safe);
		for (unsigned int n = 2; !*file->stem && is_taken(files, count, stem); n++)
			sprintf(stem, "%.*s-%u", (int)(MAX_STEM - SUFFIX_ROOM), safe, n);
		if (!*file->stem)
			stpcpy(file->stem, stem);
		stpcpy(stpcpy(stpcpy(stpcpy(file->path, run->folder),
				     run->folder[strlen(run->folder) - 1] == '/' ? "" : "/"),
			      file->stem),
		       ".npy");
	}
}

/* Failures show when a file is written. Returns whether the folder is new. */
static bool make_folder(const char *folder)
{
	char path[PATH_MAX];

	stpcpy(path, folder);
	for (char *slash = strchr(path + 1, '/'); slash && slash[1];
	     slash = strchr(slash + 1, '/')) {
		*slash = 0;
		mkdir(path, 0777);
		*slash = '/';
	}
	return !mkdir(path, 0777);
}

static bool write_array(FILE *file, const void *array)
{
	return npy_write(file, array);
}

/* Both are to be freed. */
static struct output *list_outputs(const struct run *run, struct output_file **files)
{
	struct output *outputs = must_allocate(run->info.outputs, sizeof(*outputs));

	*files = must_allocate(run->info.outputs, sizeof(**files));
	choose_names(run, *files);
	for (size_t i = 0; i < run->info.outputs; i++)
		outputs[i] = (struct output){ (*files)[i].path, write_array, &run->outputs[i],
					      NULL };
	return outputs;
}

static void give_up(const struct output *failed, const struct output_file *file)
{
	die("%s: cannot write output \"%s\": %s", failed->path, file->name, failed->refusal);
}

static void protect_model(const struct run *run)
{
	const char **paths;
	size_t count;

	output_protect(run->path, "the model");
	must(vaccel_model_get_external_files(run->model, NULL, 0, &count));
	paths = must_allocate(count, sizeof(*paths));
	must(vaccel_model_get_external_files(run->model, paths, count, &count));
	for (size_t i = 0; i < count; i++)
		output_protect(paths[i], "the model's external data");
	free((void *)paths);
}

void run_check_outputs(const struct run *run)
{
	struct output_file *files;
	struct output *outputs = list_outputs(run, &files), *failed = NULL;

	protect_model(run);
	/* A folder that is still to be made holds nothing to lose. */
	if (!access(run->folder, F_OK))
		failed = outputs_check(outputs, run->info.outputs);
	if (failed)
		give_up(failed, &files[failed - outputs]);
	free(outputs);
	free(files);
}

void run_write_outputs(const struct run *run)
{
	struct output_file *files;
	struct output *outputs = list_outputs(run, &files), *failed;
	bool new_folder = make_folder(run->folder);

	failed = outputs_write(outputs, run->info.outputs);
	if (failed && new_folder)
		rmdir(run->folder);
	if (failed)
		give_up(failed, &files[failed - outputs]);
	free(outputs);

	for (size_t i = 0; i < run->info.outputs; i++)
		print_line("%s: %s -> %s%s%s", files[i].name, array_text(&run->outputs[i]),
			   files[i].path, strcmp(files[i].name, files[i].stem) ? " (renamed)" : "",
			   run->outputs[i].type == VACCEL_TYPE_BF16 ? " (its bits, as uint16)" :
								      "");
	free(files);
}
