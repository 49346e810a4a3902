// SPDX-License-Identifier: MIT
#include "settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "launcher_protocol.h"
#include "support.h"

/* NAME=VALUE texts, end to end, from the nearest launcher to the farthest. */
static char *inherited;
static size_t inherited_size;

static int connect_to(pid_t launcher, uid_t *user)
{
	const struct timeval limit = { .tv_sec = VOB_ANSWER_SECONDS };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	socklen_t length = vob_launcher_address(launcher, &address);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	/* Anyone can bind an abstract address, so the listener must be that very process. */
	if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, length)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.pid != launcher) {
		close(fd);
		return -1;
	}
	*user = peer.uid;
	return fd;
}

/* Connect to the next ancestor that is a launcher. Returns -1 at the end. */
static int next_launcher(struct vob_ancestry *walk, uid_t *user)
{
	int fd = -1;

	while (fd < 0 && vob_next_ancestor(walk))
		fd = connect_to(walk->current, user);
	return fd;
}

static ssize_t ask(int launcher, const char *request, struct msghdr *answer)
{
	if (TEMP_FAILURE_RETRY(send(launcher, request, strlen(request), MSG_NOSIGNAL)) < 0)
		return -1;
	return TEMP_FAILURE_RETRY(recvmsg(launcher, answer, MSG_CMSG_CLOEXEC));
}

static bool has_log_setting(void)
{
	return secure_getenv("VACCEL_CHECK_LOG") || secure_getenv("VACCEL_TRACE") ||
	       secure_getenv("VACCEL_INJECT_LOG");
}

static void take_settings(int launcher)
{
	struct iovec room = { .iov_len = VOB_MAX_MESSAGE };
	ssize_t length;

	inherited = vob_resize(inherited, inherited_size + VOB_MAX_MESSAGE, 1);
	room.iov_base = inherited + inherited_size;
	length = ask(launcher, VOB_ASK_SETTINGS,
		     &(struct msghdr){ .msg_iov = &room, .msg_iovlen = 1 });
	if (length > 0 && !inherited[inherited_size + length - 1])
		inherited_size += length;
	else if (!has_log_setting())
		vob_print("vaccel: process %d goes unchecked: no settings reached it\n", getpid());
}

/*
 * Settings name files to write. So a process that has gained rights, as through sudo, must
 * not take them from the user who started it.
 */
static void ask_launchers(void)
{
	struct vob_ancestry walk = { .start = getpid() };
	int launcher, saved_errno = errno;
	uid_t user;

	while ((launcher = next_launcher(&walk, &user)) >= 0) {
		if (!getauxval(AT_SECURE) && (!user || user == geteuid()))
			take_settings(launcher);
		else if (!has_log_setting())
			ask(launcher, VOB_SAY_UNCHECKED, &(struct msghdr){ 0 });
		close(launcher);
	}
	errno = saved_errno;
}

static const char *inherited_setting(const char *name)
{
	size_t length = strlen(name);

	for (size_t at = 0; at < inherited_size; at += strlen(inherited + at) + 1)
		if (!strncmp(inherited + at, name, length) && inherited[at + length] == '=')
			return inherited + at + length + 1;
	return NULL;
}

const char *vob_setting(const char *name)
{
	static bool has_asked;
	const char *value;

	if (!has_asked) {
		has_asked = true;
		ask_launchers();
	}
	value = secure_getenv(name) ?: inherited_setting(name);
	return value && *value ? value : NULL;
}

static int receive_file(int launcher, const char *path)
{
	union vob_descriptor_message control = { 0 };
	struct msghdr answer = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int fd = -1;

	if (ask(launcher, path, &answer) >= 0 && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

int vob_open_setting(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0600), cause = errno, launcher;
	struct vob_ancestry walk = { .start = getpid() };
	uid_t user;

	while (fd < 0 && (launcher = next_launcher(&walk, &user)) >= 0) {
		fd = receive_file(launcher, path);
		close(launcher);
	}
	errno = cause;
	return fd;
}
