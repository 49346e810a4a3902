/* SPDX-License-Identifier: MIT */
/*
 * Passes make steps fewer. They work on steps and not on nodes because by then reshapes and
 * transposes are views, and constants are known, so every exporter's spelling looks alike.
 *
 * A pass rewrites the last step of what it recognises. The others lose their reader, and the next
 * sweep drops them.
 */
#ifndef VRT_MODEL_PASSES_H
#define VRT_MODEL_PASSES_H

#include "model/ir/ir.h"

#define MAX_FACTORS 4
/* How far a pattern looks back along a run of like steps. With no bound, a long run is quadratic. */
#define MAX_RUN 6

/* A value as a number times some others. */
struct product {
	double scale;
	unsigned int count;
	const struct value *factors[MAX_FACTORS];
};

void ir_optimize(struct ir *ir);

/* Give each work buffer its offset, and return the size of the work memory. */
size_t ir_plan_memory(struct ir *ir);

/* The passes, each for one step */
void fuse_activation(struct step *step);
void fuse_norm(struct step *step);
void fuse_attention(struct step *step);
void fuse_quantization(struct step *step);
void fuse_epilogue(struct step *step);

/* match.c. Each takes NULL for a value, and finds nothing. */

/* The one step that writes the buffer of @x at run time, as its main output. */
struct step *writer_of(const struct value *x);
/* That step, if it has this code and @x is its very output. */
struct step *producer(const struct value *x, enum vaccel_op_code code);
bool is_function(const struct step *step, enum vaccel_op_code code, unsigned int fn);
/* The input of the function that made @x. */
const struct value *match_unary(const struct value *x, enum vaccel_unary_fn fn);
struct step *match_binary(const struct value *x, enum vaccel_binary_fn fn);
/* If @x is another value plus a number: that value. */
const struct value *match_offset(const struct value *x, double *offset);
/* @x without the multiplications and divisions by numbers that made it, which go into @scale. */
const struct value *strip_scale(const struct value *x, double *scale);
bool match_product(const struct value *x, struct product *product);
bool match_same(const struct value *a, const struct value *b);
/* Equal, but for the rounding of a constant to float16. */
bool is_near(double value, double wanted);
double real_of(uint64_t bits);

#endif
