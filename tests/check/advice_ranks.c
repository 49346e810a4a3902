// SPDX-License-Identifier: MIT
/* Two ranks for test_advice.py. A comment names the advice that its line must get. */
#include "collective/ranks.h"

#define COUNT 16

static void reduce_on_a_side_stream(struct rank *self)
{
	vaccel_stream_t compute = new_stream(), side = self->stream;
	void *x = device_memory(4 * COUNT), *y = device_memory(4 * COUNT);

	OK(vaccel_fill_async(compute, x, 0, 4, 4 * COUNT));
	OK(vaccel_stream_wait_stream(side, compute));
	OK(sum_in_place(self->comm, side, x, COUNT));

	OK(vaccel_fill_async(compute, y, 0, 4, 4 * COUNT));
	OK(vaccel_stream_wait_stream(side, compute)); /* stream-wait remove 2 */
	OK(sum_in_place(self->comm, side, x, COUNT));

	/* No access needs these, but they tell this rank that the other has got this far. */
	OK(vaccel_stream_wait_stream(compute, side));
	OK(vaccel_stream_synchronize(side, VACCEL_FOREVER));
	OK(vaccel_stream_synchronize(side, VACCEL_FOREVER)); /* synchronize remove 2 */
}

int main(void)
{
	run_ranks(PROCESSES, 2, reduce_on_a_side_stream);
	return 0;
}
