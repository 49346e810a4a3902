// SPDX-License-Identifier: MIT
#include "log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "launcher_protocol.h"
#include "support.h"

static char *map_bytes(int fd, off_t offset, size_t size)
{
	off_t skipped = offset % getpagesize();
	char *page = mmap(NULL, skipped + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			  offset - skipped);

	return page == MAP_FAILED ? NULL : page + skipped;
}

struct vob_log vob_log_open(const char *path)
{
	char start[sizeof(VOB_LOG_HEADER_START)] = "";
	struct vob_log log = { .path = path };
	struct stat status;
	int fd;

	/* To open and close a named pipe would end its reader's input. */
	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return log;
	fd = vob_open_setting(path, O_RDWR);
	if (fd < 0)
		return log;
	if (pread(fd, start, sizeof(start) - 1, 0) > 0 && !strcmp(start, VOB_LOG_HEADER_START))
		log.header = map_bytes(fd, 0, strlen(VOB_LOG_HEADER));
	close(fd);
	return log;
}

static void note_failure(struct vob_log *log)
{
	char number[16];

	if (log->has_failed)
		return;
	log->has_failed = true;
	if (!log->header) {
		vob_print("vaccel: cannot write to %s: %m\n", log->path);
		return;
	}
	snprintf(number, sizeof(number), "%*d", VOB_LOG_ERRNO_WIDTH, errno);
	memcpy(log->header + strlen(VOB_LOG_HEADER_START), number, VOB_LOG_ERRNO_WIDTH);
}

/* A write past `ulimit -f` would end the program with SIGXFSZ. */
static bool passes_size_limit(int fd, size_t size)
{
	struct rlimit limit;
	struct stat status;

	return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur != RLIM_INFINITY &&
	       !fstat(fd, &status) && S_ISREG(status.st_mode) &&
	       status.st_size + size > limit.rlim_cur;
}

/* A short write gives no cause. The write of the rest does. */
static bool write_all(int fd, const char *bytes, size_t size)
{
	if (passes_size_limit(fd, size)) {
		errno = EFBIG;
		return false;
	}
	for (size_t done = 0; done < size;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes + done, size - done));

		if (written < 0)
			return false;
		done += written;
	}
	return true;
}

void vob_log_append(struct vob_log *log, const char *lines, size_t size)
{
	int fd = vob_open_setting(log->path, O_WRONLY | O_APPEND | (log->header ? 0 : O_CREAT));

	if (fd < 0 || !write_all(fd, lines, size))
		note_failure(log);
	if (fd >= 0)
		close(fd);
}

char *vob_log_append_mapped(struct vob_log *log, const char *line)
{
	int fd = vob_open_setting(log->path, O_RDWR | O_APPEND);
	size_t size = strlen(line);
	char *place = NULL;

	if (fd >= 0 && write_all(fd, line, size))
		place = map_bytes(fd, lseek(fd, 0, SEEK_CUR) - (off_t)size, size);
	if (!place)
		note_failure(log);
	if (fd >= 0)
		close(fd);
	return place;
}
