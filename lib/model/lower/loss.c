// SPDX-License-Identifier: MIT
/* Losses, for models that score themselves. */
#include "lower.h"

/* The variant says whether the input is logits, and not log probabilities. */
static void lower_loss(struct node *node)
{
	static const enum vaccel_loss_reduction reductions[] = { VACCEL_LOSS_MEAN, VACCEL_LOSS_SUM,
								 VACCEL_LOSS_NONE };
	unsigned int reduction = node_choice(node, "reduction", CHOICES("mean", "sum", "none"));
	const struct value *x = node_ranked(node, 0, 2, VACCEL_MAX_RANK);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_tensor loss = ir_pending(x), logs = {};
	struct vaccel_labels labels = {
		.size = sizeof(labels),
		.reduction = reductions[reduction],
		.target = ir_operand(node_input(node, 1)),
		.weights = ir_operand(node_optional(node, 2)),
	};

	if (node_attribute(node, "ignore_index"))
		labels.ignored = vaccel_scalar_int(VACCEL_TYPE_I64,
						   node_int(node, "ignore_index", 0));
	if (node->variant) {
		logs = ir_pending(x);
		vaccel_build_cross_entropy(b, &loss, &logs, NULL, OPERAND(x), &labels);
	} else {
		vaccel_build_nll_loss(b, &loss, OPERAND(x), &labels);
	}
	node->out[0] = ir_built(node->ir, &loss);
	node->out[1] = ir_built(node->ir, &logs);
}

const struct lowering loss_lowerings[] = {
	{ "NegativeLogLikelihoodLoss", lower_loss, 3, "ignore_index reduction" },
	{ "SoftmaxCrossEntropyLoss", lower_loss, 3, "ignore_index reduction", true },
	{},
};
