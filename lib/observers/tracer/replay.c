// SPDX-License-Identifier: MIT
#include "replay.h"

#include <stdlib.h>

#include "events.h"
#include "observers/common/support.h"

static struct vaccel_profile *profiles_of(const struct vtr_replay *replay)
{
	return (void *)((struct vaccel_cmd *)replay->list->data + replay->cmd_count);
}

struct vtr_replay *vtr_replay_create(struct vrt_stream *stream, struct vrt_command *command)
{
	const struct vrt_stretch *stretch = command->stretch;
	size_t size = sizeof(struct vaccel_cmd) + sizeof(struct vaccel_profile);
	struct vtr_replay *replay;
	struct vaccel_cmd *cmds;
	uint32_t end = 0;

	replay = vob_zalloc(sizeof(*replay) + stretch->count * sizeof(*replay->nodes));
	if (vrt_pinned_create(stream->context, stretch->cmd_count * size, &replay->list))
		vob_fatal("cannot trace a replay: %s", vaccel_last_error());
	replay->cmd_count = stretch->cmd_count;
	replay->node_count = stretch->count;
	cmds = (struct vaccel_cmd *)replay->list->data;
	for (uint32_t i = 0; i < stretch->cmd_count; i++) {
		profiles_of(replay)[i] = (struct vaccel_profile){ 0 };
		cmds[i] = stretch->cmds[i];
		cmds[i].profile = (uintptr_t)&profiles_of(replay)[i];
	}
	for (uint32_t i = 0; i < stretch->count; i++) {
		end += stretch->nodes[i]->cmd_count;
		replay->nodes[i] = (struct vtr_node){ vtr_quote(stretch->nodes[i]->command.name),
						      end };
	}
	command->cmd.call.list = (uintptr_t)cmds;
	return replay;
}

void vtr_replay_free(struct vtr_replay *replay)
{
	if (!replay)
		return;
	for (uint32_t i = 0; i < replay->node_count; i++)
		free(replay->nodes[i].name);
	vrt_put(replay->list);
	free(replay);
}

struct vaccel_profile vtr_replay_profile(const struct vtr_replay *replay, uint32_t node)
{
	const struct vaccel_profile *profiles = profiles_of(replay);
	uint32_t first = node ? replay->nodes[node - 1].end : 0;
	struct vaccel_profile sum = { .start_ns = profiles[first].start_ns };

	for (uint32_t i = first; i < replay->nodes[node].end; i++) {
		sum.end_ns = profiles[i].end_ns;
		sum.engines |= profiles[i].engines;
		sum.busy_ns += profiles[i].busy_ns;
	}
	return sum;
}
