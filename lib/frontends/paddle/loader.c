// SPDX-License-Identifier: MIT
/*
 * What `import paddle` finds in paddle_custom_device/. Paddle fails to import if a library there
 * fails to load, so this one uses nothing of Paddle's. It hands over to vaccelrt.paddle, which
 * checks the version, then compiles and loads the plug-in itself.
 */
#include <Python.h>

#include <stdbool.h>
#include <unistd.h>

__attribute__((visibility("default"))) void InitPlugin(void *parameters);

/* The exception of a signal handler, from when it ends a wait until Python code has raised it. */
static PyObject *pending;

static void run_signal_handlers(void)
{
	PyObject *type, *error, *traceback, *module;

	if (!PyErr_CheckSignals())
		return;
	PyErr_Fetch(&type, &error, &traceback);
	PyErr_NormalizeException(&type, &error, &traceback);
	PyList_Append(pending, error);
	module = PyImport_ImportModule("vaccelrt.paddle._plugin");
	if (module)
		Py_XDECREF(PyObject_CallMethod(module, "raise_on_return", "O", pending));
	Py_XDECREF(module);
	Py_XDECREF(type);
	Py_XDECREF(error);
	Py_XDECREF(traceback);
}

/* The plug-in's vaccel_interrupt_fn. */
static bool interrupted(void)
{
	PyObject *type, *error, *traceback;
	PyGILState_STATE state;
	bool result;

	/* Python runs handlers on the main thread only. */
	if (gettid() != getpid() || !Py_IsInitialized())
		return false;
	state = PyGILState_Ensure();
	/* A destructor may be waiting while an exception unwinds. */
	PyErr_Fetch(&type, &error, &traceback);
	if (!PyList_Size(pending))
		run_signal_handlers();
	result = PyList_Size(pending);
	PyErr_Restore(type, error, traceback);
	PyGILState_Release(state);
	return result;
}

void InitPlugin(void *parameters)
{
	PyGILState_STATE state = PyGILState_Ensure();
	PyObject *module = PyImport_ImportModule("vaccelrt.paddle._plugin");
	PyObject *result = NULL;

	pending = PyList_New(0);
	if (module && pending)
		result = PyObject_CallMethod(module, "initialize", "NN",
					     PyLong_FromVoidPtr(parameters),
					     PyLong_FromVoidPtr(interrupted));
	if (!result)
		PyErr_WriteUnraisable(module);
	Py_XDECREF(result);
	Py_XDECREF(module);
	PyGILState_Release(state);
}
