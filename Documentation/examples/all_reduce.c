// SPDX-License-Identifier: MIT
/* Two processes add up their values. */
#include <err.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vaccel/collective.h>
#include <vaccel/runtime.h>

static void check(int status)
{
	if (status)
		errx(1, "%s", vaccel_last_error());
}

int main(void)
{
	struct vaccel_comm_id id;
	vaccel_comm_t comm;
	float values[2];
	int rank;
	void *x;

	/* Fork before the device is opened. Unrelated processes pass the id as bytes. */
	check(vaccel_comm_make_id(&id));
	rank = fork() == 0;
	check(vaccel_comm_create(VACCEL_CURRENT, &id, rank, 2, NULL, &comm));

	values[0] = rank ? 2 : 1;
	values[1] = rank ? 20 : 10;
	check(vaccel_malloc(VACCEL_CURRENT, sizeof(values), 0, &x));
	check(vaccel_copy_async(VACCEL_CURRENT, x, values, sizeof(values)));
	check(vaccel_all_reduce(comm, VACCEL_CURRENT, x, x, 2, VACCEL_TYPE_F32, VACCEL_COMM_SUM,
				NULL));
	check(vaccel_copy_async(VACCEL_CURRENT, values, x, sizeof(values)));
	printf("rank %d: %g %g\n", rank, values[0], values[1]);

	check(vaccel_free(x));
	check(vaccel_comm_destroy(comm));
	wait(NULL);
	return 0;
}
