// SPDX-License-Identifier: MIT
/* With VACCEL_INFERENCE_BORROWS, observers are told of the user's buffers while they are in use. */
#include "runtime/core.h"
#include "runtime/observer.h"
#include "set.h"

static bool is_observed(const struct inference *inference)
{
	return vrt_observers[0] && inference->set->options.flags & VACCEL_INFERENCE_BORROWS;
}

void inference_announce_buffers(const struct inference *inference)
{
	if (!is_observed(inference))
		return;
	vrt_lock();
	for (unsigned int i = 0; i < inference->set->port_count; i++) {
		const struct slot *slot = &inference->slots[i];
		const struct vrt_user_buffer buffer = { inference, inference->info.id,
							(uintptr_t)(slot->copy ?: slot->source),
							inference->arrays[i].bytes, slot->copy };

		if (buffer.addr && buffer.size)
			VRT_NOTIFY(user_buffer_submitted, &buffer);
	}
	vrt_unlock();
}

void inference_release_buffers(const struct inference *inference, bool used)
{
	if (!is_observed(inference))
		return;
	vrt_lock();
	VRT_NOTIFY(user_buffers_released, inference, used);
	vrt_unlock();
}
