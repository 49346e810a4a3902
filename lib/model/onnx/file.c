// SPDX-License-Identifier: MIT
/* A model's files, and the rules for where its external weights may be. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "onnx.h"
#include "runtime/error.h"

/* A model may have a file for each weight. Those past this many are opened for each read. */
#define MAX_OPEN_FILES 64
/* How the file begins that a clone without Git LFS has in a model's place. */
#define LFS_POINTER "version https://git-lfs"

static int fail_errno(void)
{
	return errno == ENOMEM ? vrt_no_memory() : vrt_fail(-errno, "%s", strerror(errno));
}

/* Without O_NONBLOCK, a named pipe would hang us. */
static int open_to_read(const char *path)
{
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static int examine(struct onnx_file *file)
{
	if (file->fd < 0 || fstat(file->fd, &file->stat))
		return fail_errno();
	if (S_ISDIR(file->stat.st_mode))
		return vrt_fail(-EISDIR, "is a directory");
	return S_ISREG(file->stat.st_mode) ? 0 : vrt_fail(-EINVAL, "is not a regular file");
}

static int load(struct onnx *onnx)
{
	int err = examine(&onnx->file);
	size_t size = onnx->file.stat.st_size;
	void *data;

	onnx->file.name = "the file";
	if (err)
		return err;
	if (!size)
		return vrt_fail(-ENOEXEC, "not an ONNX model: it is empty");
	data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, onnx->file.fd, 0);
	if (data == MAP_FAILED)
		return fail_errno();
	if (size >= strlen(LFS_POINTER) && !memcmp(data, LFS_POINTER, strlen(LFS_POINTER)))
		err = vrt_fail(-ENOEXEC, "not an ONNX model, but a pointer: run \"git lfs pull\"");
	else
		err = onnx_parse(onnx, data, size);
	munmap(data, size);
	return err;
}

int onnx_open(struct onnx *onnx, const char *path)
{
	onnx->path = arena_printf(&onnx->arena, "%s", path);
	onnx->file.fd = open_to_read(path);
	return onnx->path ? load(onnx) : vrt_no_memory();
}

int onnx_open_memory(struct onnx *onnx, const void *data, size_t size)
{
	onnx->file.fd = memfd_create("vaccel-model", MFD_CLOEXEC);
	for (size_t done = 0; onnx->file.fd >= 0 && done < size;) {
		ssize_t written = write(onnx->file.fd, (const char *)data + done, size - done);

		if (written < 0)
			return fail_errno();
		done += written;
	}
	return load(onnx);
}

void onnx_close(struct onnx *onnx)
{
	for (const struct onnx_file *file = &onnx->file; file; file = file->next)
		if (file->fd >= 0)
			close(file->fd);
	arena_free(&onnx->arena);
}

static bool climbs_out(const char *location)
{
	long depth = 0;

	while (*location && depth >= 0) {
		size_t length = strcspn(location, "/");

		if (length == 2 && !strncmp(location, "..", 2))
			depth--;
		else if (length > 1 || (length && *location != '.'))
			depth++;
		location += length + !!location[length];
	}
	return depth < 0;
}

static bool is_under(const char *path, const char *folder)
{
	size_t length = strlen(folder);

	return length == 1 || (!strncmp(path, folder, length) && path[length] == '/');
}

/*
 * Links may lead to the model's folder, or to the folder that the model's own link leads to, as in
 * a download cache. Any other would let an unpacked archive read what it likes.
 */
static int resolve(const struct onnx *onnx, const char *location, char path[PATH_MAX])
{
	char text[2 * PATH_MAX], folder[PATH_MAX], model[PATH_MAX];

	if (!onnx->path)
		return vrt_fail(-EINVAL, "a model in memory has no folder");
	if (*location == '/')
		return vrt_fail(-EACCES, "the location is absolute");
	if (climbs_out(location))
		return vrt_fail(-EACCES, "the location climbs out of the model's folder");
	snprintf(text, sizeof(text), "%s", onnx->path);
	if (!realpath(dirname(text), folder) || !realpath(onnx->path, model))
		return fail_errno();
	if (snprintf(text, sizeof(text), "%s/%s", folder, location) >= PATH_MAX)
		return vrt_fail(-ENAMETOOLONG, "the location is too long");
	if (!realpath(text, path))
		return fail_errno();
	if (!is_under(path, folder) && !is_under(path, dirname(model)))
		return vrt_fail(-EACCES, "a link leads out of the model's folder, to %s", path);
	return 0;
}

static int add_external_file(struct onnx *onnx, const char *location)
{
	struct onnx_file *file;
	char path[PATH_MAX];
	int err = resolve(onnx, location, path);

	if (err)
		return err;
	file = arena_alloc(&onnx->arena, 1, sizeof(*file));
	if (!file)
		return vrt_no_memory();
	file->name = location;
	file->path = arena_printf(&onnx->arena, "%s", path);
	file->fd = open_to_read(path);
	file->next = onnx->file.next;
	onnx->file.next = file;
	err = examine(file);
	if (err)
		return err;
	if (onnx->external.count >= MAX_OPEN_FILES) {
		close(file->fd);
		file->fd = -1;
	}
	if (!file->path || names_put(&onnx->external, &onnx->arena, location, file))
		return vrt_no_memory();
	return 0;
}

int onnx_external_file(struct onnx *onnx, const char *location, const struct onnx_file **file)
{
	int err = names_get(&onnx->external, location) ? 0 : add_external_file(onnx, location);

	*file = names_get(&onnx->external, location);
	return err ? vrt_wrap(err, "external file \"%s\"", location) : 0;
}

static int read_unchanged(const struct onnx_file *file, int fd, struct onnx_range range, char *data)
{
	struct stat now;
	ssize_t got = 1;

	for (; range.size && got; range.size -= got, range.offset += got, data += got) {
		got = pread(fd, data, range.size, range.offset);
		if (got < 0)
			return vrt_fail(-errno, "cannot read %s: %s", file->name, strerror(errno));
	}
	if (range.size || fstat(fd, &now) || now.st_ino != file->stat.st_ino ||
	    now.st_size != file->stat.st_size ||
	    memcmp(&now.st_mtim, &file->stat.st_mtim, sizeof(now.st_mtim)))
		return vrt_fail(-ESTALE, "%s has changed since the model was opened", file->name);
	return 0;
}

int onnx_file_read(const struct onnx_file *file, struct onnx_range range, void *data)
{
	int fd = file->fd >= 0 ? file->fd : open_to_read(file->path);
	int err;

	if (fd < 0)
		return vrt_fail(-errno, "cannot open %s: %s", file->name, strerror(errno));
	err = read_unchanged(file, fd, range, data);
	if (fd != file->fd)
		close(fd);
	return err;
}
