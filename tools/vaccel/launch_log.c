// SPDX-License-Identifier: MIT
/* The file in which a program's processes leave lines for the tool. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launch.h"
#include "observers/common/launcher_protocol.h"
#include "observers/common/support.h"

/* Taken at the start, so that hundreds of findings fit even if the program fills the disk. */
#define RESERVED_BYTES (1 << 20)

static const char *temporary_folder(void)
{
	const char *folder = getenv("TMPDIR");

	return folder && *folder ? folder : P_tmpdir;
}

static bool write_header(int fd)
{
	return pwrite(fd, VOB_LOG_HEADER, strlen(VOB_LOG_HEADER), 0) == strlen(VOB_LOG_HEADER);
}

static void remove_name(const struct launch *launch)
{
	if (launch->log_folder) {
		unlink(launch->log_path);
		rmdir(launch->log_folder);
	}
}

/*
 * The path is absolute, since the program may change its directory. The log has a folder of its
 * own, so that a process that outlives us cannot make the file again. Returns a descriptor, or -1.
 */
static int create_on_disk(struct launch *launch)
{
	char *parent = realpath(temporary_folder(), NULL);
	int fd = -1, cause;

	launch->log_folder = vob_format("%s/vaccel-XXXXXX", parent ?: P_tmpdir);
	free(parent);
	if (mkdtemp(launch->log_folder)) {
		launch->log_path = vob_format("%s/log", launch->log_folder);
		fd = open(launch->log_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd >= 0 && write_header(fd) &&
		    (!fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, RESERVED_BYTES) || errno == EOPNOTSUPP))
			return fd;
	}
	cause = errno;
	if (fd >= 0)
		close(fd);
	if (launch->log_path)
		remove_name(launch);
	free(launch->log_path);
	free(launch->log_folder);
	launch->log_folder = NULL;
	errno = cause;
	return -1;
}

void launch_create_log(struct launch *launch)
{
	int fd = create_on_disk(launch);

	if (fd < 0) {
		warn("the log is kept in memory, since it cannot be in %s", temporary_folder());
		fd = memfd_create("vaccel-log", MFD_CLOEXEC);
		if (fd < 0 || !write_header(fd))
			err(EXIT_FAILURE, "cannot create the log");
		launch->log_path = vob_format("/proc/%d/fd/%d", getpid(), fd);
	}
	launch->log = fdopen(fd, "r");
	if (!launch->log)
		err(EXIT_FAILURE, "cannot create the log");
}

void launch_finish_log(struct launch *launch)
{
	char header[sizeof(VOB_LOG_HEADER)] = "";
	int error = EIO;

	remove_name(launch);
	if (fgets(header, sizeof(header), launch->log))
		error = (int)strtol(header + strlen(VOB_LOG_HEADER_START), NULL, 10);
	if (error)
		launch->log_failure = vob_format("a process could not write to the log in %s: %s",
						 launch->log_folder ? temporary_folder() : "memory",
						 strerror(error));
}
