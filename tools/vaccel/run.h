/* SPDX-License-Identifier: MIT */
/* The parts of vaccel run. Each ends the process, with one line, on any failure. */
#ifndef VACCEL_TOOL_RUN_H
#define VACCEL_TOOL_RUN_H

#include <vaccel/inference.h>

#include "print.h"

/**
 * struct input - the file for one of the model's inputs
 * @path: the file.
 * @port: the input.
 * @array: all of the file. Its data goes on with the padding of the last batch, if any.
 * @rows: how many of its rows one inference takes, or 0 if each takes it whole.
 */
struct input {
	const char *path;
	struct vaccel_port_info port;
	struct vaccel_array array;
	int64_t rows;
};

/**
 * struct run - one use of the command
 * @path: of the model.
 * @arguments: each [NAME=]FILE.
 * @argument_count: how many.
 * @folder: for the outputs.
 * @batch: rows for each inference where the model leaves that open, or 0 for all.
 * @pad: a short last batch may be filled up.
 * @repeat: how many times all is run.
 * @activations: of the set, or 0 to choose.
 * @device: where.
 * @profile: show the time of each operation.
 * @model: the model.
 * @info: about it.
 * @inputs: in the model's order.
 * @batches: inferences that the inputs make.
 * @outputs: in the model's order, for all the batches together.
 */
struct run {
	const char *path;
	char **arguments;
	size_t argument_count;
	const char *folder;
	int64_t batch;
	bool pad;
	int64_t repeat;
	int64_t activations;
	int64_t device;
	bool profile;
	vaccel_model_t model;
	struct vaccel_model_info info;
	struct input *inputs;
	int64_t batches;
	struct vaccel_array *outputs;
};

/* run_inputs.c: read the files, override weights, and cut the inputs into batches. */
void run_read_inputs(struct run *run);
/* An input's part in one batch. */
struct vaccel_array run_batch_of(const struct input *input, int64_t batch);

/* run_outputs.c */
void run_check_folder(const struct run *run);
/* Refuse an output that would replace an input. The model must have a plan by now. */
void run_check_outputs(const struct run *run);
/* Batches come in order. */
void run_keep_output(struct run *run, size_t index, int64_t batch,
		     const struct vaccel_array *array);
/* All of the files, or none. */
void run_write_outputs(const struct run *run);

/* run_profile.c */
void run_profile(const struct run *run, const struct vaccel_array *inputs);

#endif
