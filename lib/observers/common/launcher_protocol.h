/* SPDX-License-Identifier: MIT */
/*
 * What the library and a launcher agree on. A launcher is `vaccel check`, `trace` or `inject`,
 * or the pytest plug-in, which has these facts again in vaccelrt/_launcher.py.
 *
 * A launcher passes its settings in the environment, and reads a log file that the program's
 * processes append lines to. A process may have lost that environment, or the right to open
 * the file. So a launcher also listens on a socket that is named after its process id, and
 * answers its own descendants. A connection carries one request and one answer.
 */
#ifndef VOB_LAUNCHER_PROTOCOL_H
#define VOB_LAUNCHER_PROTOCOL_H

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* Answered with the tools' variables, each as NAME=VALUE and a null byte. */
#define VOB_ASK_SETTINGS "settings"
/* The process has no settings, and is not allowed to take those of this launcher's user. */
#define VOB_SAY_UNCHECKED "unchecked"
/* Any other request is the path in a setting. The answer carries a descriptor for it. */

#define VOB_MAX_MESSAGE 32768
/* How long either side waits for the other. */
#define VOB_ANSWER_SECONDS 10

/*
 * A launcher's log begins with this line. A process that cannot append writes its errno over the
 * number, which needs no room on the disk. Such a log is never truncated, so it may be mapped.
 */
#define VOB_LOG_HEADER_START "{\"log_errno\":"
#define VOB_LOG_ERRNO_WIDTH 4
#define VOB_LOG_HEADER VOB_LOG_HEADER_START "   0}\n"

/* An abstract address, and its length. Containers may share a network, but not their ids. */
static inline socklen_t vob_launcher_address(pid_t launcher, struct sockaddr_un *address)
{
	struct stat ids;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			"vaccel-launcher-%llu-%d",
			stat("/proc/self/ns/pid", &ids) ? 0 : (unsigned long long)ids.st_ino,
			launcher);
}

/* A process's parent, or 0 if it has none or is gone. */
static inline pid_t vob_parent_of(pid_t process)
{
	char text[128], *name_end;
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%d/stat", process);
	file = fopen(text, "re");
	if (!file)
		return 0;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	/* The line is "ID (NAME) STATE PARENT ...", and the name may hold anything. */
	name_end = strrchr(text, ')');
	return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* A bound, since /proc may be that of another namespace, with other ids. */
#define VOB_MAX_RESTARTS 16

/**
 * struct vob_ancestry - a walk from a process to the root of the process tree
 * @start: the process.
 * @current: the last ancestor that was returned; at first 0.
 * @restarts: how often the walk has begun again.
 */
struct vob_ancestry {
	pid_t start;
	pid_t current;
	int restarts;
};

/* 0 at the end. An ancestor that ends during the walk hands its children on, so that begins again. */
static inline pid_t vob_next_ancestor(struct vob_ancestry *walk)
{
	pid_t parent = vob_parent_of(walk->current ?: walk->start);

	if (!parent && walk->current && kill(walk->current, 0) && errno == ESRCH &&
	    walk->restarts++ < VOB_MAX_RESTARTS)
		parent = vob_parent_of(walk->start);
	walk->current = parent;
	return parent;
}

/* Room for the one descriptor of an answer. */
union vob_descriptor_message {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

#endif
