/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_COMPILED_H
#define VACCEL_COMPILED_H

#include <vaccel/model.h>

VACCEL_BEGIN_DECLS

/**
 * vaccel_model_open_compiled() - open the ONNX file that stands in for a compiled model
 * @path: where a program expects a vendor's compiled model.
 * @model: out.
 *
 * A file that holds ONNX is opened, whatever its name. For one that is missing or
 * holds something else, NAME.onnx beside it is opened, with a notice on standard
 * error. A directory stands for its programqpc.bin, and that file for the one
 * .onnx file in the directory.
 *
 * Return: as vaccel_model_open(), with a text that says which file to provide; -EINVAL if a
 * directory holds two .onnx files.
 */
int vaccel_model_open_compiled(const char *path, vaccel_model_t *model);

VACCEL_END_DECLS

#endif
