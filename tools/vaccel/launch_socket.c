// SPDX-License-Identifier: MIT
/* Answers for those of a program's processes that have lost our settings, or run as another user. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launch.h"
#include "observers/common/launcher_protocol.h"

int launch_listen(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	socklen_t length = vob_launcher_address(getpid(), &address);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) || listen(fd, SOMAXCONN)) {
		warn("a process with an environment or a user of its own will be missed");
		close(fd);
		return -1;
	}
	return fd;
}

/* We are a subreaper, so even an orphan of the program has us among its ancestors. */
static bool is_descendant(pid_t process)
{
	struct vob_ancestry walk = { .start = process };

	while (vob_next_ancestor(&walk))
		if (walk.current == getpid())
			return true;
	return false;
}

static bool is_tool_setting(const char *entry)
{
	static const char *const prefixes[] = { "VACCEL_CHECK", "VACCEL_INJECT", "VACCEL_SHUFFLE",
						"VACCEL_TRACE" };

	for (size_t i = 0; i < sizeof(prefixes) / sizeof(prefixes[0]); i++)
		if (!strncmp(entry, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

static void send_settings(int client)
{
	char answer[VOB_MAX_MESSAGE], *end = answer;

	for (char **entry = environ; *entry; entry++)
		if (is_tool_setting(*entry) && strlen(*entry) < sizeof(answer) - (end - answer))
			end = stpcpy(end, *entry) + 1;
	send(client, answer, end - answer, MSG_NOSIGNAL);
}

static void send_file(int client, const char *path, int flags)
{
	union vob_descriptor_message control = { .header = {
							 .cmsg_len = CMSG_LEN(sizeof(int)),
							 .cmsg_level = SOL_SOCKET,
							 .cmsg_type = SCM_RIGHTS,
						 } };
	const struct msghdr answer = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int fd = open(path, flags | O_CLOEXEC);

	if (fd < 0)
		return;
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	sendmsg(client, &answer, MSG_NOSIGNAL);
	close(fd);
}

static void answer_request(struct launch *launch, int client, pid_t process)
{
	const struct timeval limit = { .tv_sec = VOB_ANSWER_SECONDS };
	char request[VOB_MAX_MESSAGE];
	ssize_t length;

	setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	length = TEMP_FAILURE_RETRY(recv(client, request, sizeof(request) - 1, 0));
	if (length <= 0)
		return;
	request[length] = '\0';
	if (!strcmp(request, VOB_ASK_SETTINGS))
		send_settings(client);
	else if (!strcmp(request, VOB_SAY_UNCHECKED))
		launch_note_missed(launch, process,
				   "it has gained rights, and lost the VACCEL_ variables");
	else if (!strcmp(request, launch->log_path))
		send_file(client, request, O_RDWR | O_APPEND);
	else if (!strcmp(request, getenv("VACCEL_CHECK_SUPPRESS") ?: ""))
		send_file(client, request, O_RDONLY);
}

void launch_answer(struct launch *launch, int listener)
{
	int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (client < 0)
		return;
	if (!getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) && is_descendant(peer.pid))
		answer_request(launch, client, peer.pid);
	close(client);
}
