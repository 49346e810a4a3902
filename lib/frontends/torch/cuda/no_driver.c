// SPDX-License-Identifier: MIT
/*
 * Stands in for libcuda.so.1 and libnvidia-ml.so.1. A process has one library of each soname, so
 * once this is loaded, whatever asks for NVIDIA's driver hears that the machine has no GPU.
 */
#define CUDA_ERROR_NO_DEVICE 100
#define NVML_ERROR_DRIVER_NOT_LOADED 9

#define ANSWER(function, error)                                    \
	__attribute__((visibility("default"))) int function(void); \
	int function(void)                                         \
	{                                                          \
		return error;                                      \
	}

ANSWER(cuInit, CUDA_ERROR_NO_DEVICE)
ANSWER(nvmlInit, NVML_ERROR_DRIVER_NOT_LOADED)
ANSWER(nvmlInit_v2, NVML_ERROR_DRIVER_NOT_LOADED)
ANSWER(nvmlInitWithFlags, NVML_ERROR_DRIVER_NOT_LOADED)
