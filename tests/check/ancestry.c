// SPDX-License-Identifier: MIT
/* The walk by which a process finds the command that launched it. */
#include <harness.h>
#include <sys/prctl.h>

#include "observers/common/launcher_protocol.h"

/* Take one step up, have that parent end, and look for @launcher. Returns an exit status. */
static int walk_past_parent(pid_t launcher)
{
	struct vob_ancestry walk = { .start = getpid() };
	pid_t parent = getppid();

	if (vob_next_ancestor(&walk) != parent)
		return EXIT_FAILURE;
	kill(parent, SIGKILL);
	while (!kill(parent, 0))
		usleep(1000);
	return vob_next_ancestor(&walk) == launcher ? EXIT_SUCCESS : EXIT_FAILURE;
}

TEST(an_ancestor_that_ends_during_the_walk_does_not_end_it)
{
	pid_t launcher = getpid(), parent;
	int status;

	ASSERT_EQ(0, prctl(PR_SET_CHILD_SUBREAPER, 1));
	ASSERT_EQ(0, prctl(PR_SET_NAME, "a) S 1 (b"));
	parent = fork();
	if (!parent) {
		if (!fork())
			_exit(walk_past_parent(launcher));
		wait(NULL);
		_exit(EXIT_FAILURE);
	}
	ASSERT_EQ(parent, waitpid(parent, &status, 0));
	ASSERT_TRUE(WIFSIGNALED(status));
	ASSERT_LT(0, wait(&status));
	ASSERT_EQ(0, status);
}

TEST_HARNESS_MAIN
