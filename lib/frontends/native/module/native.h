/* SPDX-License-Identifier: MIT */
/*
 * vaccelrt._native: what cffi cannot do safely. _native.pyi describes each name.
 */
#ifndef VACCEL_PYTHON_NATIVE_H
#define VACCEL_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

/* Take the GIL on any thread. This fails once the interpreter has begun to exit. */
bool python_enter(PyGILState_STATE *state);
void python_leave(PyGILState_STATE state);

/* Each adds its file's names to the module. */
int add_calls(PyObject *module);
int add_buffers(PyObject *module);
int add_dlpack(PyObject *module);

#endif
