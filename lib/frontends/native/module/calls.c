// SPDX-License-Identifier: MIT
/* Calls into the runtime that answer Ctrl-C, and calls back from it that are safe at exit. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include <vaccel/base.h>

/* How long an exiting interpreter waits for callbacks that have begun. */
#define EXIT_GRACE_SECONDS 2

/* Each running callback holds this for reading, so that exit can wait for them all. */
static pthread_rwlock_t callbacks_running = PTHREAD_RWLOCK_INITIALIZER;
static atomic_bool exiting;

/* How many call()s this thread is inside. */
static __thread unsigned int depth;

/* What a signal handler raised inside a blocked call. It is set aside until the call returns. */
static __thread struct {
	PyObject *type, *value, *traceback;
} raised;

bool python_enter(PyGILState_STATE *state)
{
	pthread_rwlock_rdlock(&callbacks_running);
	if (exiting) {
		pthread_rwlock_unlock(&callbacks_running);
		return false;
	}
	*state = PyGILState_Ensure();
	return true;
}

void python_leave(PyGILState_STATE state)
{
	PyGILState_Release(state);
	pthread_rwlock_unlock(&callbacks_running);
}

static PyObject *stop_callbacks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	PyThreadState *thread = PyEval_SaveThread();
	struct timespec deadline;

	exiting = true;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += EXIT_GRACE_SECONDS;
	if (!pthread_rwlock_timedwrlock(&callbacks_running, &deadline))
		pthread_rwlock_unlock(&callbacks_running);
	PyEval_RestoreThread(thread);
	Py_RETURN_NONE;
}

static bool run_signal_handlers(void)
{
	PyGILState_STATE state;

	/* Python runs handlers on the main thread only. */
	if (raised.type || gettid() != getpid())
		return raised.type;
	state = PyGILState_Ensure();
	if (PyErr_CheckSignals())
		PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
	PyGILState_Release(state);
	return raised.type;
}

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
	vaccel_interrupt_fn outer;
	PyObject *result;

	if (count != 2 || !PyTuple_Check(args[1]))
		return PyErr_Format(PyExc_TypeError, "call() takes a function and a tuple");
	outer = vaccel_set_interrupt_check(run_signal_handlers);
	depth++;
	result = PyObject_Call(args[0], args[1], NULL);
	depth--;
	vaccel_set_interrupt_check(outer);
	if (raised.type) {
		Py_CLEAR(result);
		PyErr_Restore(raised.type, raised.value, raised.traceback);
		raised.type = NULL;
	}
	return result;
}

/* @data is a reference to a callable. */
static void repeated_callback(void *data, int status)
{
	PyGILState_STATE state;
	PyObject *result;

	if (!python_enter(&state))
		return;
	result = PyObject_CallFunction(data, "i", status);
	/* Ctrl-C inside a callback ends the call that runs it, such as acl.rt.process_report(). */
	if (!result && depth && !raised.type && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
		PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
	else if (!result)
		PyErr_WriteUnraisable(data);
	Py_XDECREF(result);
	python_leave(state);
}

static void release_callback(void *data)
{
	PyGILState_STATE state;

	if (!python_enter(&state))
		return;
	Py_DECREF((PyObject *)data);
	python_leave(state);
}

static void status_callback(void *data, int status)
{
	repeated_callback(data, status);
	release_callback(data);
}

static void plain_callback(void *data)
{
	status_callback(data, 0);
}

static PyObject *retain(PyObject *Py_UNUSED(module), PyObject *object)
{
	PyObject *address = PyLong_FromVoidPtr(object);

	if (address)
		Py_INCREF(object);
	return address;
}

static PyObject *release(PyObject *Py_UNUSED(module), PyObject *object)
{
	Py_DECREF(object);
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "call", (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL },
	{ "retain", retain, METH_O, NULL },
	{ "release", release, METH_O, NULL },
	{ "stop_callbacks", stop_callbacks, METH_NOARGS, NULL },
	{ 0 },
};

int add_calls(PyObject *module)
{
	return PyModule_AddFunctions(module, functions) ||
	       PyModule_AddIntConstant(module, "STATUS_CALLBACK", (intptr_t)status_callback) ||
	       PyModule_AddIntConstant(module, "REPEATED_CALLBACK", (intptr_t)repeated_callback) ||
	       PyModule_AddIntConstant(module, "RELEASE_CALLBACK", (intptr_t)release_callback) ||
	       PyModule_AddIntConstant(module, "PLAIN_CALLBACK", (intptr_t)plain_callback);
}
