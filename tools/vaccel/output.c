// SPDX-License-Identifier: MIT
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "observers/common/support.h"

/* As in Linux. */
#define MAX_LINKS 40

/**
 * struct target - where an output goes
 * @path: absolute, with every link followed.
 * @exists: so @status is valid.
 * @status: of the file that is there now.
 * @descriptor: the one of ours that the path names, as /dev/stdout does; or -1.
 * @draft: a file beside @path with the new content, to be renamed.
 * @bytes: the new content, if it must instead be copied into the old file.
 * @size: of @bytes.
 * @has_room: the old file may have been made longer, to hold @bytes.
 */
struct target {
	char *path;
	bool exists;
	struct stat status;
	int descriptor;
	char *draft;
	char *bytes;
	size_t size;
	bool has_room;
};

static struct protected_file {
	struct stat status;
	char *refusal;
} * inputs;
static size_t input_count;

void output_protect(const char *path, const char *role)
{
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return;
	inputs = vob_resize(inputs, input_count + 1, sizeof(*inputs));
	inputs[input_count++] = (struct protected_file){
		status, vob_format("that would replace %s, %s", role, path)
	};
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_stream(const struct target *target)
{
	return target->descriptor >= 0 || (target->exists && !S_ISREG(target->status.st_mode));
}

/* The folder of @path, with its last slash; "." if it has none. To be freed. */
static char *folder_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? vob_format("%.*s", (int)(slash + 1 - path), path) : vob_format(".");
}

static bool is_descriptor_folder(const char *folder)
{
	char own[PATH_MAX];

	return realpath("/proc/self/fd", own) && !strcmp(folder, own);
}

/* Unlike realpath(), this follows a link to a file that does not exist yet. */
static bool follow_links(struct target *target)
{
	for (int links = 0; links < MAX_LINKS; links++) {
		char real[PATH_MAX], link[PATH_MAX], *folder = folder_of(target->path), *path;
		bool found = realpath(folder, real);
		ssize_t length;

		free(folder);
		if (!found)
			return false;
		path = vob_format("%s/%s", real, basename(target->path));
		free(target->path);
		target->path = path;
		if (target->exists && is_descriptor_folder(real)) {
			target->descriptor = (int)strtol(basename(path), NULL, 10);
			return true;
		}
		length = readlink(path, link, sizeof(link) - 1);
		/* Another process's descriptor for a pipe is a link to no path. */
		if (length < 0 || (is_stream(target) && !strncmp(path, "/proc/", strlen("/proc/"))))
			return true;
		link[length] = '\0';
		target->path = *link == '/' ? vob_format("%s", link) :
					      vob_format("%s/%s", real, link);
		free(path);
	}
	errno = ELOOP;
	return false;
}

static bool is_writable(const struct target *target)
{
	char *folder;
	bool writable;

	if (target->descriptor >= 0) {
		errno = EBADF;
		return (fcntl(target->descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
	}
	if (target->exists) {
		errno = EISDIR;
		return !S_ISDIR(target->status.st_mode) && !access(target->path, W_OK);
	}
	folder = folder_of(target->path);
	writable = !access(folder, W_OK | X_OK);
	free(folder);
	return writable;
}

static bool find_target(const char *path, struct target *target)
{
	*target = (struct target){ .path = vob_format("%s", path), .descriptor = -1 };
	target->exists = !stat(path, &target->status);
	return (target->exists || (errno == ENOENT && *path)) && follow_links(target) &&
	       is_writable(target);
}

/* Streams may share a file, since each adds to it. */
static bool collide(const struct target *a, const struct target *b)
{
	if (is_stream(a) && is_stream(b))
		return false;
	return a->exists && b->exists ? is_same_file(&a->status, &b->status) :
					!strcmp(a->path, b->path);
}

static struct output *refuse(struct output *output, const char *refusal)
{
	output->refusal = refusal;
	return output;
}

static struct output *find_targets(struct output *outputs, struct target *targets, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!find_target(outputs[i].path, &targets[i]))
			return refuse(&outputs[i], strerror(errno));
		for (size_t j = 0; targets[i].exists && j < input_count; j++)
			if (is_same_file(&targets[i].status, &inputs[j].status))
				return refuse(&outputs[i], inputs[j].refusal);
		for (size_t j = 0; j < i; j++)
			if (collide(&targets[i], &targets[j]))
				return refuse(&outputs[i], "another output goes to the same file");
	}
	return NULL;
}

/* Whatever was not committed is undone. */
static void free_targets(struct target *targets, size_t count)
{
	for (struct target *target = targets; target < targets + count; target++) {
		if (target->draft)
			unlink(target->draft);
		if (target->has_room && truncate(target->path, target->status.st_size))
			perror(target->path);
		free(target->draft);
		free(target->bytes);
		free(target->path);
	}
	free(targets);
}

struct output *outputs_check(struct output *outputs, size_t count)
{
	struct target *targets = vob_zalloc((count + 1) * sizeof(*targets));
	struct output *failed = find_targets(outputs, targets, count);

	free_targets(targets, count);
	return failed;
}

/* Closes @file, which may be NULL after a failure to open it. */
static bool fill(const struct output *output, FILE *file, bool sync)
{
	bool written = file && output->write(file, output->content) && !fflush(file) &&
		       !ferror(file) && !(sync && fsync(fileno(file)));
	int cause = errno;

	if (file && fclose(file) && written)
		return false;
	errno = cause;
	return written;
}

/* A rename would part a file from its other names and its ACL, and cannot replace a mount. */
static bool can_be_renamed_over(const struct target *target)
{
	struct statx status;

	return target->status.st_nlink == 1 &&
	       getxattr(target->path, "system.posix_acl_access", NULL, 0) < 0 &&
	       (statx(AT_FDCWD, target->path, 0, 0, &status) ||
		!(status.stx_attributes & STATX_ATTR_MOUNT_ROOT));
}

/* With the owner and the mode of the old file, if there is one. Returns a descriptor, or -1. */
static int create_draft(struct target *target)
{
	const struct stat *old = &target->status;
	char *folder, *draft;
	uint64_t suffix;
	int fd;

	if (getentropy(&suffix, sizeof(suffix)))
		return -1;
	folder = folder_of(target->path);
	draft = vob_format("%s.vaccel-%016" PRIx64, folder, suffix);
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, target->exists ? 0600 : 0666);
	free(folder);
	if (fd >= 0 && target->exists &&
	    (fchown(fd, old->st_uid, old->st_gid) || fchmod(fd, old->st_mode & ALLPERMS))) {
		unlink(draft);
		close(fd);
		fd = -1;
	}
	if (fd >= 0)
		target->draft = draft;
	else
		free(draft);
	return fd;
}

/* Keep the content in memory, and take the disk space that the copy will need. */
static bool prepare_in_place(const struct output *output, struct target *target)
{
	int fd, error;

	if (!fill(output, open_memstream(&target->bytes, &target->size), false))
		return false;
	fd = open(target->path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return false;
	target->has_room = true;
	error = posix_fallocate(fd, 0, (off_t)target->size);
	close(fd);
	errno = error;
	return !error;
}

static bool prepare(const struct output *output, struct target *target)
{
	int fd = !target->exists || can_be_renamed_over(target) ? create_draft(target) : -1;

	if (fd >= 0)
		return fill(output, fdopen(fd, "w"), target->exists);
	return target->exists && prepare_in_place(output, target);
}

static bool write_bytes(FILE *file, const void *content)
{
	const struct target *target = content;

	return fwrite(target->bytes, 1, target->size, file) == target->size &&
	       !ftruncate(fileno(file), (off_t)target->size);
}

static bool commit(struct target *target)
{
	if (!target->draft) {
		target->has_room = false;
		return fill(&(struct output){ .write = write_bytes, .content = target },
			    fopen(target->path, "r+e"), true);
	}
	if (rename(target->draft, target->path))
		return false;
	free(target->draft);
	target->draft = NULL;
	return true;
}

static struct output *write_files(struct output *outputs, struct target *targets, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!is_stream(&targets[i]) && !prepare(&outputs[i], &targets[i]))
			return refuse(&outputs[i], strerror(errno));
	for (size_t i = 0; i < count; i++)
		if (!is_stream(&targets[i]) && !commit(&targets[i]))
			return refuse(&outputs[i], strerror(errno));
	return NULL;
}

/* A descriptor is shared, not opened again, so that what the program wrote to it stays. */
static struct output *write_streams(struct output *outputs, struct target *targets, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int fd = targets[i].descriptor;

		if (is_stream(&targets[i]) &&
		    !fill(&outputs[i], fd < 0 ? fopen(outputs[i].path, "we") : fdopen(dup(fd), "w"),
			  false))
			return refuse(&outputs[i], strerror(errno));
	}
	return NULL;
}

struct output *outputs_write(struct output *outputs, size_t count)
{
	struct target *targets = vob_zalloc((count + 1) * sizeof(*targets));
	struct output *failed = find_targets(outputs, targets, count);
	sigset_t all, before;

	/* Block signals while temporary files exist. Ctrl-C still works while writing to a pipe. */
	signal(SIGXFSZ, SIG_IGN);
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	failed = failed ?: write_files(outputs, targets, count);
	if (!failed) {
		pthread_sigmask(SIG_SETMASK, &before, NULL);
		failed = write_streams(outputs, targets, count);
	}
	free_targets(targets, count);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return failed;
}
