// SPDX-License-Identifier: MIT
/* From commands to nodes, and from a graph's nodes to the list that the device runs. */
#include <stdlib.h>
#include <string.h>

#include "device/compute/compute.h"
#include "graph.h"
#include "observer.h"

/*
 * The device gives each command one budget of time before it counts as hung. So a stretch ends once
 * its nodes use this much memory, and a graph of heavy work is not taken for a hang.
 */
#define STRETCH_BYTES ((uint64_t)64 << 20)

#define PAYLOAD_ALIGN 64

void vrt_node_free(struct vrt_node *node)
{
	free((void *)node->command.name);
	free((void *)node->command.accesses);
	free((void *)node->command.sequence);
	free(node->after.last);
	free(node->cmds);
	free(node->payload);
	vrt_put(node->object);
	free(node);
}

/* The views follow the accesses, in one allocation. */
static int copy_accesses(const struct vrt_access **to, const struct vrt_access *from, size_t count)
{
	struct vaccel_tensor *views;
	struct vrt_access *copy;

	if (!count)
		return 0;
	copy = calloc(count, sizeof(*copy) + sizeof(*views));
	if (!copy)
		return vrt_no_memory();
	views = (struct vaccel_tensor *)(copy + count);
	for (size_t i = 0; i < count; i++) {
		copy[i] = from[i];
		if (from[i].view)
			copy[i].view = memcpy(&views[i], from[i].view, sizeof(*views));
	}
	*to = copy;
	return 0;
}

static int make_room(struct vrt_node *node, uint32_t cmd_count, size_t payload_size)
{
	node->cmds = calloc(cmd_count, sizeof(*node->cmds));
	node->cmd_count = cmd_count;
	node->payload = calloc(1, payload_size ?: 1);
	node->payload_size = payload_size;
	if (node->cmds && node->payload)
		return 0;
	vrt_no_memory();
	return -ENOMEM;
}

/* A list cannot call another, so take a recorded operator's operations, with their addresses. */
static int inline_call(struct vrt_node *node, const struct vrt_command *command)
{
	const struct vaccel_cmd *list = (const struct vaccel_cmd *)command->cmd.call.list;
	const uint64_t *bases = command->payload;
	size_t size = 0;

	for (uint32_t i = 0; i < command->cmd.call.count; i++)
		size += list[i].op.size;
	VRT_TRY(make_room(node, command->cmd.call.count, size));
	size = 0;
	for (uint32_t i = 0; i < node->cmd_count; i++) {
		struct vaccel_op *op = memcpy(node->payload + size, (const void *)list[i].op.addr,
					      list[i].op.size);

		for (unsigned int j = 0; j < op->count; j++) {
			__u64 *addr = &op->operands[j].addr;
			uint64_t base = *addr >> VACCEL_ADDR_BITS;

			/* An immediate's address is its value. */
			if (base && base <= command->cmd.call.base_count &&
			    !(op->operands[j].flags & VACCEL_TENSOR_IMMEDIATE))
				*addr = bases[base - 1] + (*addr & VACCEL_ADDR_MASK);
		}
		node->cmds[i] = list[i];
		node->cmds[i].op.addr = size;
		size += list[i].op.size;
	}
	return 0;
}

static int fill_in(struct vrt_node *node, const struct vrt_command *command)
{
	node->command.name = strdup(vrt_thread.label ?: command->name);
	if (!node->command.name)
		return vrt_no_memory();
	for (size_t i = 0; i < command->access_count; i++)
		node->bytes += command->accesses[i].size;
	if (VRT_OBSERVED) {
		struct vrt_command *kept = &node->command;

		VRT_TRY(copy_accesses(&kept->accesses, command->accesses, command->access_count));
		VRT_TRY(copy_accesses(&kept->sequence, command->sequence, command->sequence_count));
		kept->access_count = command->access_count;
		kept->sequence_count = command->sequence_count;
	}
	if (command->cmd.code == VACCEL_CMD_NOP)
		return 0;
	if (command->cmd.code == VACCEL_CMD_CALL)
		return inline_call(node, command);
	VRT_TRY(make_room(node, 1, command->payload_size));
	node->cmds[0] = command->cmd;
	if (command->payload_size)
		memcpy(node->payload, command->payload, command->payload_size);
	return 0;
}

int vrt_node_create(const struct vrt_command *command, struct vrt_node **created)
{
	struct vrt_node *node = calloc(1, sizeof(*node));
	int err;

	if (!node)
		return vrt_no_memory();
	err = fill_in(node, command);
	if (err)
		vrt_node_free(node);
	else
		*created = node;
	return err;
}

bool vrt_node_has_edge_from(const struct vrt_graph *graph, const struct vrt_node *node,
			    uint32_t branch)
{
	const uint32_t *last = node->after.last;
	uint32_t own = last[node->branch];

	/* Most dependencies are inherited from the node's own branch, so try that first. */
	if (!last[branch] ||
	    (own && vrt_node_before(graph->nodes[last[branch] - 1], graph->nodes[own - 1])))
		return false;
	for (uint32_t i = 0; i < node->after.count; i++)
		if (last[i] &&
		    vrt_node_before(graph->nodes[last[branch] - 1], graph->nodes[last[i] - 1]))
			return false;
	return true;
}

/* Move a node's commands and payload to their places in the list. */
static void write_node(struct vrt_node *node, struct vaccel_cmd *cmds, char *payload)
{
	for (uint32_t i = 0; i < node->cmd_count; i++) {
		cmds[i] = node->cmds[i];
		if (cmds[i].code == VACCEL_CMD_OP)
			cmds[i].op.addr += (uintptr_t)payload;
		else if (node->payload_size)
			cmds[i].copy.src = (uintptr_t)payload;
	}
	if (node->payload_size)
		memcpy(payload, node->payload, node->payload_size);
	free(node->cmds);
	free(node->payload);
	node->cmds = NULL;
	node->payload = NULL;
}

static bool can_extend(const struct vrt_stretch *stretch, uint64_t bytes,
		       const struct vrt_node *node)
{
	return stretch && !stretch->nodes[0]->action && !node->action &&
	       bytes + node->bytes <= STRETCH_BYTES &&
	       stretch->cmd_count + node->cmd_count <= stretch->graph->context->limits.max_list;
}

static int write_stretches(struct vrt_graph *graph, struct vaccel_cmd *cmds, char *payload)
{
	struct vrt_stretch *stretch = NULL;
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < graph->node_count; i++) {
		struct vrt_node *node = graph->order[i];

		if (!can_extend(stretch, bytes, node)) {
			VRT_TRY(vrt_array_grow(&graph->stretches, graph->stretch_count,
					       sizeof(*stretch)));
			stretch = &graph->stretches[graph->stretch_count++];
			*stretch = (struct vrt_stretch){ graph, &graph->order[i], .cmds = cmds };
			bytes = 0;
		}
		stretch->count++;
		stretch->cmd_count += node->cmd_count;
		bytes += node->bytes;
		write_node(node, cmds, payload);
		cmds += node->cmd_count;
		payload += roundup(node->payload_size, PAYLOAD_ALIGN);
	}
	return 0;
}

int vrt_graph_write_list(struct vrt_graph *graph)
{
	size_t cmd_bytes = 0, payload_bytes = 0;

	graph->order = calloc(graph->node_count + 1, sizeof(struct vrt_node *));
	if (!graph->order)
		return vrt_no_memory();
	for (uint32_t i = 0; i < graph->node_count; i++) {
		graph->order[i] = graph->nodes[i];
		cmd_bytes += graph->nodes[i]->cmd_count * sizeof(struct vaccel_cmd);
		payload_bytes += roundup(graph->nodes[i]->payload_size, PAYLOAD_ALIGN);
	}
	VRT_NOTIFY(graph_captured, graph);
	VRT_TRY(vrt_pinned_create(graph->context, cmd_bytes + payload_bytes ?: 1, &graph->list));
	return write_stretches(graph, (struct vaccel_cmd *)graph->list->data,
			       graph->list->data + cmd_bytes);
}
