// SPDX-License-Identifier: MIT
#include "native.h"

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "vaccelrt._native",
	.m_size = -1,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (module && (add_calls(module) || add_buffers(module) || add_dlpack(module)))
		Py_CLEAR(module);
	return module;
}
