/* SPDX-License-Identifier: MIT */
/* The nodes inside a replay. The device stamps them in a copy of the graph's list. */
#ifndef VTR_REPLAY_H
#define VTR_REPLAY_H

#include "runtime/graph.h"

/**
 * struct vtr_replay - one launch of one stretch
 * @list: the commands, and then a profile for each.
 * @cmd_count: how many.
 * @node_count: and how many nodes they belong to.
 * @nodes: for each, its quoted name and the end of its commands.
 */
struct vtr_replay {
	struct vrt_pinned *list;
	uint32_t cmd_count;
	uint32_t node_count;
	struct vtr_node {
		char *name;
		uint32_t end;
	} nodes[];
};

/* Make @command, which has a stretch, call such a copy. */
struct vtr_replay *vtr_replay_create(struct vrt_stream *stream, struct vrt_command *command);
/* Takes NULL too. */
void vtr_replay_free(struct vtr_replay *replay);

/* The sum of a node's profiles. Its end is 0 if the node did not finish. */
struct vaccel_profile vtr_replay_profile(const struct vtr_replay *replay, uint32_t node);

#endif
