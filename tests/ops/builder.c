// SPDX-License-Identifier: MIT
/*
 * The operators of <vaccel/builder.h>, through the library's two builders. Each gives the same
 * bytes queued and recorded, and each gradient agrees with differences of its forward operator.
 * The front ends' tests compare the forward values with their frameworks' own.
 */
#include <math.h>
#include <vaccel/builder.h>

#include "runtime/support.h"

#define MAX_INPUTS 4
#define MAX_ELEMENTS 1024
#define STEP 1e-6

/* What an operator gets. With @dy it computes the gradient of each input, and without it @y. */
struct call {
	struct vaccel_builder *b;
	struct vaccel_tensor *y, *x, *dy, *dx;
	int variant;
};

struct example {
	void (*build)(const struct call *call);
	int variant;
	/* Each input's dimensions, up to the first 0. */
	int64_t shapes[MAX_INPUTS][6];
	bool has_no_gradient;
};

static struct vaccel_tensor pending(enum vaccel_type type)
{
	return vaccel_result(type, 0, 0, NULL);
}

static void softmax(const struct call *c)
{
	struct vaccel_tensor y = pending(VACCEL_TYPE_F64);

	vaccel_build_softmax(c->b, c->dy ? &y : c->y, c->x, 1, c->variant);
	if (c->dy)
		vaccel_build_softmax_backward(c->b, c->dx, c->dy, &y, 1, c->variant);
}

static void activation(const struct call *c)
{
	bool saves_output = c->variant == VACCEL_UNARY_SIGMOID || c->variant == VACCEL_UNARY_TANH;
	bool has_limits = c->variant == VACCEL_UNARY_CLIP || c->variant == VACCEL_UNARY_LEAKY_RELU;
	double alpha = has_limits ? -0.3 : 0, beta = c->variant == VACCEL_UNARY_CLIP ? 0.4 : 0;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_UNARY, 2);
	op.function = (struct vaccel_function){ c->variant, 0, vaccel_real(alpha),
						vaccel_real(beta) };
	op.operands[0] = c->dy ? pending(VACCEL_TYPE_F64) : *c->y;
	op.operands[1] = c->x[0];
	vaccel_build_op(c->b, &op);
	if (c->dy)
		vaccel_build_activation_backward(c->b, c->dx, c->dy,
						 saves_output ? op.operands : c->x, c->variant,
						 alpha, beta);
	else
		*c->y = op.operands[0];
}

static void nonlinearity(const struct call *c)
{
	struct vaccel_nonlinearity options = { sizeof(options), c->variant, 0.3, 0.2, 1.5 };

	if (c->dy)
		vaccel_build_nonlinearity_backward(c->b, c->dx, c->dy, c->x, &options);
	else
		vaccel_build_nonlinearity(c->b, c->y, c->x, &options);
}

static void glu(const struct call *c)
{
	if (c->dy)
		vaccel_build_glu_backward(c->b, c->dx, c->dy, c->x, 1);
	else
		vaccel_build_glu(c->b, c->y, c->x, 1);
}

static void binary(const struct call *c)
{
	struct vaccel_op op;

	if (c->dy && c->variant == VACCEL_BINARY_PRELU) {
		vaccel_build_prelu_backward(c->b, c->dx, c->dx + 1, c->dy, c->x, c->x + 1);
		return;
	}
	if (c->dy) {
		vaccel_build_binary_backward(c->b, c->dx, c->dx + 1, c->dy, c->x, c->x + 1,
					     c->variant);
		return;
	}
	vaccel_op_init(&op, VACCEL_OP_BINARY, 3);
	op.function.fn = c->variant;
	op.operands[0] = *c->y;
	op.operands[1] = c->x[0];
	op.operands[2] = c->x[1];
	vaccel_build_op(c->b, &op);
	*c->y = op.operands[0];
}

static void reduce(const struct call *c)
{
	if (c->dy)
		vaccel_build_reduce_backward(c->b, c->dx, c->dy, c->variant, 5);
	else
		vaccel_build_reduce(c->b, c->y, c->x, c->variant, 5);
}

static void matmul(const struct call *c)
{
	if (c->dy)
		vaccel_build_matmul_backward(c->b, c->dx, c->dx + 1, c->dy, c->x, c->x + 1);
	else
		vaccel_build_matmul(c->b, c->y, c->x, c->x + 1, NULL, 1, 0, VACCEL_UNARY_IDENTITY);
}

/* The variant is the causal offset. With an offset of 1 there is dropout too. */
static void attention(const struct call *c)
{
	struct vaccel_attention options = { sizeof(options), VACCEL_ATTENTION_F_CAUSAL, 0.7,
					    c->variant, c->x[3] };

	if (c->variant == 1)
		options.dropout = vaccel_scalar_real(VACCEL_TYPE_F64, 1.5);
	if (c->dy)
		vaccel_build_attention_backward(c->b, c->dx, c->dx + 1, c->dx + 2, c->dx + 3, c->dy,
						c->x, c->x + 1, c->x + 2, &options);
	else
		vaccel_build_attention(c->b, c->y, c->x, c->x + 1, c->x + 2, &options);
}

static void conv(const struct call *c)
{
	struct vaccel_sliding sliding;

	vaccel_sliding_init(&sliding);
	sliding.flags = c->variant;
	sliding.groups = 2;
	sliding.window.stride[0] = 3;
	sliding.window.dilation[1] = 2;
	sliding.output_pad[0] = c->variant ? 2 : 0;
	OK(vaccel_sliding_pad_same(&sliding, 1, c->x->dims[3], c->x[1].dims[3], true));
	if (c->dy)
		vaccel_build_conv_backward(c->b, c->dx, c->dx + 1, c->dx + 2, c->dy, c->x, c->x + 1,
					   &sliding);
	else
		vaccel_build_conv(c->b, c->y, c->x, c->x + 1, c->x + 2, &sliding);
}

static struct vaccel_sliding pool_window(uint32_t flags)
{
	struct vaccel_sliding sliding;

	vaccel_sliding_init(&sliding);
	sliding.flags = flags;
	sliding.kernel[0] = sliding.kernel[1] = 3;
	sliding.window.stride[0] = sliding.window.stride[1] = 2;
	sliding.window.pad_begin[0] = sliding.window.pad_end[0] = 1;
	return sliding;
}

/* A negative variant asks for a maximum, and any other gives the flags of a mean. */
static void pool(const struct call *c)
{
	enum vaccel_reduce_fn fn = c->variant < 0 ? VACCEL_REDUCE_MAX : VACCEL_REDUCE_MEAN;
	struct vaccel_sliding sliding = pool_window(c->variant < 0 ? 0 : c->variant);

	if (c->dy)
		vaccel_build_pool_backward(c->b, c->dx, c->dy, c->x, NULL, fn, &sliding);
	else
		vaccel_build_pool(c->b, c->y, NULL, c->x, fn, &sliding);
}

static void sum_pool(const struct call *c)
{
	struct vaccel_sliding sliding = pool_window(VACCEL_POOL_F_CEIL);

	if (c->dy)
		vaccel_build_pool_backward(c->b, c->dx, c->dy, c->x, NULL, VACCEL_REDUCE_SUM,
					   &sliding);
	else
		vaccel_build_pool(c->b, c->y, NULL, c->x, VACCEL_REDUCE_SUM, &sliding);
}

/* The output needs its shape, which a pooling with a fixed window gives it. */
static void adaptive_pool(const struct call *c)
{
	struct vaccel_sliding sliding = pool_window(0);

	if (c->dy)
		vaccel_build_pool_backward(c->b, c->dx, c->dy, c->x, NULL, c->variant, NULL);
	else if (!vaccel_build_pool(c->b, c->y, NULL, c->x, c->variant, &sliding))
		vaccel_build_pool(c->b, c->y, NULL, c->x, c->variant, NULL);
}

static void weight_norm(const struct call *c)
{
	struct vaccel_tensor y = pending(VACCEL_TYPE_F64), norms = y;

	vaccel_build_weight_norm(c->b, c->dy ? &y : c->y, &norms, c->x, c->x + 1, 6);
	if (c->dy)
		vaccel_build_weight_norm_backward(c->b, c->dx, c->dx + 1, c->dy, c->x, c->x + 1,
						  &norms, 6);
}

static void norm(const struct call *c)
{
	struct vaccel_tensor y = pending(VACCEL_TYPE_F64);
	struct vaccel_norm options = { sizeof(options), c->variant,   .axis = 1,
				       .groups = 2,	.epsilon = 2, .scale = c->x[1],
				       .bias = c->x[2] };

	options.mean = options.variance = y;
	vaccel_build_norm(c->b, c->dy ? &y : c->y, c->x, &options);
	if (c->dy)
		vaccel_build_norm_backward(c->b, c->dx, c->dx + 1, c->dx + 2, c->dy, c->x,
					   &options);
}

static void mse_loss(const struct call *c)
{
	struct vaccel_tensor target = vaccel_scalar_real(VACCEL_TYPE_F64, 0.25);

	if (c->dy)
		vaccel_build_mse_loss_backward(c->b, c->dx, c->dy, c->x, &target, c->variant);
	else
		vaccel_build_mse_loss(c->b, c->y, c->x, &target, c->variant);
}

/* Three samples, of classes 2, 1 and 0, of which the second is ignored. */
static struct vaccel_labels labels_of(const struct call *c)
{
	struct vaccel_labels labels = { sizeof(labels), c->variant };
	struct vaccel_op op;

	/* A reduction of the input's second axis has the shape that the classes need. */
	labels.target = pending(VACCEL_TYPE_I64);
	vaccel_build_reduce(c->b, &labels.target, c->x, VACCEL_REDUCE_ARGMAX, 2);
	vaccel_op_init(&op, VACCEL_OP_IOTA, 3);
	op.operands[0] = labels.target;
	op.operands[1] = vaccel_scalar_int(VACCEL_TYPE_I64, 2);
	op.operands[2] = vaccel_scalar_int(VACCEL_TYPE_I64, -1);
	vaccel_build_op(c->b, &op);
	labels.ignored = vaccel_scalar_int(VACCEL_TYPE_I64, 1);
	labels.total_weight = pending(VACCEL_TYPE_F64);
	return labels;
}

static void nll_loss(const struct call *c)
{
	struct vaccel_tensor y = pending(VACCEL_TYPE_F64);
	struct vaccel_labels labels = labels_of(c);

	vaccel_build_nll_loss(c->b, c->dy ? &y : c->y, c->x, &labels);
	if (c->dy)
		vaccel_build_nll_loss_backward(c->b, c->dx, c->dy, &labels);
}

static void cross_entropy(const struct call *c)
{
	struct vaccel_tensor y = pending(VACCEL_TYPE_F64), probabilities = y;
	struct vaccel_labels labels = labels_of(c);

	vaccel_build_cross_entropy(c->b, c->dy ? &y : c->y, NULL, &probabilities, c->x, &labels);
	if (c->dy)
		vaccel_build_cross_entropy_backward(c->b, c->dx, c->dy, &probabilities, &labels);
}

/* The shares have the input's shape, and do not depend on its values. */
static void soft_cross_entropy(const struct call *c)
{
	struct vaccel_tensor y = pending(VACCEL_TYPE_F64), probabilities = y, shares = y;
	struct vaccel_op op;

	vaccel_build_softmax(c->b, &shares, c->x, 1, 0);
	vaccel_op_init(&op, VACCEL_OP_IOTA, 3);
	op.operands[0] = shares;
	op.operands[1] = vaccel_scalar_real(VACCEL_TYPE_F64, 0);
	op.operands[2] = vaccel_scalar_real(VACCEL_TYPE_F64, 0.3);
	vaccel_build_op(c->b, &op);
	vaccel_build_softmax(c->b, &shares, &shares, 1, 0);
	vaccel_build_soft_cross_entropy(c->b, c->dy ? &y : c->y, &probabilities, c->x, &shares);
	if (c->dy)
		vaccel_build_soft_cross_entropy_backward(c->b, c->dx, c->dy, &probabilities,
							 &shares);
}

static void without_gradient(const struct call *c)
{
	struct vaccel_sliding sliding = pool_window(0);

	if (c->variant == 0)
		vaccel_build_variance(c->b, c->y, NULL, c->x, 6, 1, true);
	else if (c->variant == 1)
		vaccel_build_vector_norm(c->b, c->y, c->x, 3, 6);
	else if (c->variant == 2)
		vaccel_build_lp_pool(c->b, c->y, c->x, 3, &sliding);
	else if (c->variant == 3)
		vaccel_build_standardize(c->b, c->y, c->x, 13, 0.1);
	else if (c->variant == 4)
		vaccel_build_lp_normalize(c->b, c->y, c->x, 2, 2);
	else
		vaccel_build_lrn(c->b, c->y, c->x, 3, 0.5, 0.75, 1);
}

#define ACTIVATION(name)                         \
	{                                        \
		activation, VACCEL_UNARY_##name, \
		{                                \
			{                        \
				9                \
			}                        \
		}                                \
	}
#define NO_GRADIENT(variant)                                        \
	{                                                           \
		without_gradient, variant, { { 2, 3, 4, 5 } }, true \
	}

static const struct example examples[] = {
	{ softmax, 0, { { 2, 3, 4 } } },
	{ softmax, VACCEL_SOFTMAX_F_LOG, { { 2, 3 } } },
	ACTIVATION(RELU),
	ACTIVATION(CLIP),
	ACTIVATION(LEAKY_RELU),
	ACTIVATION(SIGMOID),
	ACTIVATION(TANH),
	ACTIVATION(SILU),
	ACTIVATION(GELU),
	ACTIVATION(GELU_TANH),
	{ nonlinearity, VACCEL_NONLINEARITY_ELU, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_SOFTPLUS, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_MISH, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_LOG_SIGMOID, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_HARD_SIGMOID, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_HARD_SWISH, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_HARD_SHRINK, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_SOFT_SHRINK, { { 19 } } },
	{ nonlinearity, VACCEL_NONLINEARITY_LOGIT, { { 19 } } },
	{ glu, 0, { { 2, 4, 3 } } },
	{ binary, VACCEL_BINARY_PRELU, { { 2, 3, 4 }, { 3, 1 } } },
	{ binary, VACCEL_BINARY_SUB, { { 2, 1, 3 }, { 4, 1 } } },
	{ binary, VACCEL_BINARY_MUL, { { 3 }, { 2, 3 } } },
	{ binary, VACCEL_BINARY_DIV, { { 2, 3 }, { 3 } } },
	{ reduce, VACCEL_REDUCE_SUM, { { 2, 3, 4 } } },
	{ reduce, VACCEL_REDUCE_MEAN, { { 2, 3, 4 } } },
	{ matmul, 0, { { 2, 1, 3, 4 }, { 3, 4, 2 } } },
	{ matmul, 0, { { 2, 3, 4 }, { 4 } } },
	{ matmul, 0, { { 4 }, { 2, 4, 3 } } },
	{ attention, 0, { { 1, 4, 3, 2 }, { 1, 2, 4, 2 }, { 1, 2, 4, 3 }, { 4, 1, 4 } } },
	{ attention, 1, { { 4, 3, 2 }, { 2, 4, 2 }, { 2, 4, 3 }, { 3, 4 } } },
	{ attention, -1, { { 3, 2 }, { 4, 2 }, { 4, 3 }, { 4 } } },
	{ conv, 0, { { 2, 4, 7, 3 }, { 6, 2, 2, 2 }, { 6 } } },
	{ conv, VACCEL_CONV_F_TRANSPOSED, { { 2, 4, 2, 3 }, { 4, 3, 2, 2 }, { 6 } } },
	{ pool, -1, { { 2, 2, 6, 6 } } },
	{ pool, 0, { { 2, 2, 6, 6 } } },
	{ pool, VACCEL_POOL_F_CEIL, { { 1, 2, 6, 6 } } },
	{ pool, VACCEL_POOL_F_CEIL | VACCEL_POOL_F_COUNT_PAD, { { 1, 2, 6, 6 } } },
	{ sum_pool, 0, { { 1, 2, 6, 6 } } },
	{ adaptive_pool, VACCEL_REDUCE_MEAN, { { 2, 2, 7, 8 } } },
	{ adaptive_pool, VACCEL_REDUCE_MAX, { { 2, 2, 7, 8 } } },
	{ weight_norm, 0, { { 2, 3, 4 }, { 2 } } },
	{ norm, VACCEL_NORM_LAYER, { { 2, 3, 4 }, { 3, 4 }, { 4 } } },
	{ norm, VACCEL_NORM_RMS, { { 2, 3, 4 }, { 3, 4 }, { 4 } } },
	{ norm, VACCEL_NORM_GROUP, { { 2, 4, 3 }, { 4 }, { 2 } } },
	{ norm, VACCEL_NORM_GROUP, { { 2, 2, 3, 2 }, { 2 }, { 2 } } },
	{ norm, VACCEL_NORM_BATCH, { { 2, 3, 4 }, { 3 }, { 3 } } },
	{ mse_loss, VACCEL_LOSS_NONE, { { 2, 3 } } },
	{ mse_loss, VACCEL_LOSS_MEAN, { { 2, 3 } } },
	{ nll_loss, VACCEL_LOSS_NONE, { { 3, 4 } } },
	{ nll_loss, VACCEL_LOSS_MEAN, { { 3, 4 } } },
	{ cross_entropy, VACCEL_LOSS_SUM, { { 3, 4 } } },
	{ cross_entropy, VACCEL_LOSS_MEAN, { { 3, 4 } } },
	{ soft_cross_entropy, 0, { { 3, 4, 2 } } },
	NO_GRADIENT(0),
	NO_GRADIENT(1),
	NO_GRADIENT(2),
	NO_GRADIENT(3),
	NO_GRADIENT(4),
	NO_GRADIENT(5),
};

static double *random_values(void)
{
	double *values;

	OK(vaccel_malloc(VACCEL_CURRENT, MAX_ELEMENTS * sizeof(*values), VACCEL_MEMORY_HOST,
			 (void **)&values));
	for (int i = 0; i < MAX_ELEMENTS; i++)
		values[i] = 2 * drand48() - 1;
	return values;
}

static double *values_of(const struct vaccel_tensor *tensor)
{
	return (double *)(uintptr_t)tensor->addr;
}

/* With @recorded, input i is argument i. */
static int make_inputs(const struct example *example, struct vaccel_tensor *x, bool recorded)
{
	int count = 0;

	for (; count < MAX_INPUTS && example->shapes[count][0]; count++) {
		void *memory = recorded ? (void *)VACCEL_ARG(count, 0) : random_values();
		unsigned int rank = 0;

		while (example->shapes[count][rank])
			rank++;
		OK(vaccel_tensor_init(&x[count], memory, VACCEL_TYPE_F64, rank,
				      example->shapes[count]));
	}
	return count;
}

static void run(const struct example *example, struct call call)
{
	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &call.b));
	call.variant = example->variant;
	example->build(&call);
	OK(call.b->error);
	vaccel_builder_destroy(call.b);
	OK(vaccel_stream_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));
}

static struct vaccel_tensor forward(const struct example *example, struct vaccel_tensor *x,
				    double *memory)
{
	struct vaccel_tensor y = vaccel_result(VACCEL_TYPE_F64, (uintptr_t)memory, 0, NULL);

	run(example, (struct call){ .y = &y, .x = x });
	return y;
}

/* The sum of y dy, after adding @change to one element of an input. */
static double loss_with(const struct example *example, struct vaccel_tensor *x, double *element,
			double change, const struct vaccel_tensor *dy, double *memory)
{
	double old = *element, sum = 0;

	*element += change;
	forward(example, x, memory);
	*element = old;
	for (int64_t i = 0; i < vaccel_tensor_elements(dy); i++)
		sum += memory[i] * values_of(dy)[i];
	return sum;
}

static void check_gradients(const struct example *example)
{
	struct vaccel_tensor x[MAX_INPUTS], dx[MAX_INPUTS], dy;
	int count = make_inputs(example, x, false);
	double *memory = random_values();

	make_inputs(example, dx, false);
	dy = forward(example, x, memory);
	dy.addr = (uintptr_t)random_values();
	run(example, (struct call){ .x = x, .dy = &dy, .dx = dx });
	for (int i = 0; i < count; i++) {
		for (int64_t j = 0; j < vaccel_tensor_elements(&x[i]); j++) {
			double *element = &values_of(&x[i])[j], got = values_of(&dx[i])[j];
			double rise = loss_with(example, x, element, STEP, &dy, memory) -
				      loss_with(example, x, element, -STEP, &dy, memory);

			if (fabs(got - rise / (2 * STEP)) < 1e-6)
				continue;
			fprintf(stderr, "# example %td, input %d, element %lld: %g, not %g\n",
				example - examples, i, (long long)j, got, rise / (2 * STEP));
			abort();
		}
	}
}

TEST(gradients_agree_with_differences)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		if (!examples[i].has_no_gradient)
			check_gradients(&examples[i]);
}

TEST(a_recording_gives_the_bytes_of_a_stream)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		struct vaccel_tensor x[MAX_INPUTS], stand_ins[MAX_INPUTS], queued, y;
		int count = make_inputs(&examples[i], x, false);
		struct call call = { .y = &y, .x = stand_ins, .variant = examples[i].variant };
		void *args[MAX_INPUTS + 2];
		vaccel_operator_t recorded;
		size_t size;

		queued = forward(&examples[i], x, random_values());
		make_inputs(&examples[i], stand_ins, true);
		y = vaccel_result(VACCEL_TYPE_F64, VACCEL_ARG(count, 0), 0, NULL);
		OK(vaccel_builder_create(0, count + 1, &call.b));
		examples[i].build(&call);
		OK(vaccel_builder_record(call.b, VACCEL_CURRENT, &recorded));
		vaccel_builder_destroy(call.b);
		for (int j = 0; j < count; j++)
			args[j] = values_of(&x[j]);
		args[count] = random_values();
		OK(vaccel_operator_arg_size(recorded, count + 1, &size));
		OK(vaccel_malloc(VACCEL_CURRENT, size, 0, &args[count + 1]));
		OK(vaccel_operator_execute(recorded, VACCEL_CURRENT, args, count + 2));
		OK(vaccel_stream_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));
		size = vaccel_tensor_elements(&queued) * sizeof(double);
		EXPECT_EQ(0, memcmp(args[count], values_of(&queued), size));
	}
}

static struct vaccel_tensor matrix(int64_t rows, int64_t columns, const double *values)
{
	struct vaccel_tensor x;

	OK(vaccel_tensor_init(&x, random_values(), VACCEL_TYPE_F64, 2,
			      (int64_t[]){ rows, columns }));
	if (values)
		memcpy(values_of(&x), values, rows * columns * sizeof(*values));
	return x;
}

static bool holds(struct vaccel_builder *b, const struct vaccel_tensor *x, const double *values)
{
	OK(b->error);
	OK(vaccel_stream_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));
	return !memcmp(values_of(x), values, vaccel_tensor_elements(x) * sizeof(*values));
}

static int64_t live_allocations(void)
{
	struct vaccel_memory_stats stats = { .size = sizeof(stats) };

	OK(vaccel_memory_get_stats(0, &stats));
	return stats.allocations.current;
}

TEST(an_output_may_be_an_input_and_temporaries_are_freed)
{
	struct vaccel_tensor x = matrix(2, 2, (double[]){ 1, 2, 3, 4 });
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	vaccel_build_matmul(b, &x, &x, &x, NULL, 1, 0, VACCEL_UNARY_IDENTITY);
	EXPECT_TRUE(holds(b, &x, (double[]){ 7, 10, 15, 22 }));
	EXPECT_EQ(1, live_allocations());
	vaccel_builder_destroy(b);
	EXPECT_EQ(0, live_allocations());
}

TEST(an_embedding_gives_rows_and_zeros_for_padding)
{
	struct vaccel_tensor table = matrix(3, 2, (double[]){ 1, 2, NAN, 4, 5, 6 });
	struct vaccel_tensor index = matrix(1, 3, NULL), y = matrix(3, 2, NULL);
	struct vaccel_builder *b;

	index.type = VACCEL_TYPE_I64;
	memcpy(values_of(&index), (int64_t[]){ 2, 1, 0 }, 3 * sizeof(int64_t));
	OK(vaccel_tensor_reshape(&y, 3, (int64_t[]){ 1, 3, 2 }));
	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	vaccel_build_embedding(b, &y, &table, &index, 1);
	EXPECT_TRUE(holds(b, &y, (double[]){ 5, 6, 0, 0, 1, 2 }));
	GIVES(-EINVAL, vaccel_build_embedding(b, &y, &table, &index, 3));
	vaccel_builder_destroy(b);
}

TEST(an_embedding_sums_the_rows_of_one_index)
{
	struct vaccel_tensor dy = matrix(4, 1, (double[]){ 1, 2, 4, 8 }),
			     table = matrix(4, 1, NULL);
	struct vaccel_tensor index = matrix(2, 2, NULL);
	struct vaccel_builder *b;

	index.type = VACCEL_TYPE_I64;
	memcpy(values_of(&index), (int64_t[]){ 2, 0, 2, 1 }, 4 * sizeof(int64_t));
	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	vaccel_build_embedding_backward(b, &table, &dy, &index, 1);
	EXPECT_TRUE(holds(b, &table, (double[]){ 2, 0, 5, 0 }));
	vaccel_builder_destroy(b);
}

TEST(a_result_has_the_order_that_was_asked_for)
{
	struct vaccel_tensor y = vaccel_result(VACCEL_TYPE_F32, 0, 3, (unsigned int[]){ 1, 2, 0 });
	struct vaccel_tensor x = matrix(2, 3, NULL);
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	OK(vaccel_build_softmax(b, &y, &x, 0, 0));
	EXPECT_TRUE(y.rank == 2 && y.strides[0] == 1 && y.strides[1] == 2 && !y.flags);
	y = vaccel_result(VACCEL_TYPE_F32, 0, 2, (unsigned int[]){ 1, 1 });
	GIVES(-EINVAL, vaccel_build_softmax(b, &y, &x, 0, 0));
	ERROR_SAYS("order");
	vaccel_builder_destroy(b);
}

TEST(a_failure_stays_until_it_is_cleared)
{
	struct vaccel_tensor x = matrix(2, 3, NULL), y = matrix(2, 3, NULL);
	struct vaccel_norm options = { .size = 8 };
	vaccel_operator_t recorded;
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	GIVES(-EINVAL, vaccel_build_matmul(b, &y, &x, &x, NULL, 1, 0, VACCEL_UNARY_IDENTITY));
	GIVES(-EINVAL, vaccel_build_softmax(b, &y, &x, 0, 0));
	ERROR_SAYS("columns");
	b->error = 0;
	GIVES(-EOPNOTSUPP, vaccel_build_activation_backward(b, &y, &x, &x, VACCEL_UNARY_SIN, 0, 0));
	b->error = 0;
	GIVES(-EINVAL, vaccel_build_norm(b, &y, &x, &options));
	b->error = 0;
	GIVES(-EINVAL, vaccel_build_softmax(b, &y, NULL, 0, 0));
	EXPECT_EQ(0, stream_info(VACCEL_CURRENT).submitted);
	b->error = 0;
	OK(vaccel_build_softmax(b, &y, &x, 0, 0));
	GIVES(-EINVAL, vaccel_builder_record(b, VACCEL_CURRENT, &recorded));
	vaccel_builder_destroy(b);
}

/* Ranks and sizes at random, of which nearly all are wrong. Under the sanitizers this says more. */
TEST(any_shapes_give_an_error_or_a_recording)
{
	int built = 0;

	for (int round = 0; round < 100000; round++) {
		const struct example *example = &examples[round % ARRAY_SIZE(examples)];
		struct vaccel_tensor tensors[2 * MAX_INPUTS + 1], y = pending(VACCEL_TYPE_F32);
		struct call call = { .y = &y, .x = tensors, .dx = tensors + MAX_INPUTS };
		unsigned int usual = lrand48() % (VACCEL_MAX_RANK + 1);

		for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
			unsigned int rank = lrand48() % 4 ? usual : lrand48() % 3;
			int64_t dims[VACCEL_MAX_RANK];

			for (int axis = 0; axis < VACCEL_MAX_RANK; axis++)
				dims[axis] = lrand48() % 4 ? 2 : lrand48() % 5;
			tensors[i] = (struct vaccel_tensor){};
			OK(vaccel_tensor_init(&tensors[i], (void *)VACCEL_ARG(i, 0),
					      VACCEL_TYPE_F32, rank, dims));
		}
		call.dy = lrand48() % 2 && !example->has_no_gradient ? call.dx + MAX_INPUTS : NULL;
		call.variant = example->variant;
		OK(vaccel_builder_create(0, ARRAY_SIZE(tensors), &call.b));
		example->build(&call);
		built += !call.b->error;
		CHECK(!call.b->error || call.b->error == -EINVAL || call.b->error == -EOPNOTSUPP);
		vaccel_builder_destroy(call.b);
	}
	EXPECT_GT(built, 10000);
}

TEST_HARNESS_MAIN
