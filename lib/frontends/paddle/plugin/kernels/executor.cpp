// SPDX-License-Identifier: MIT
/*
 * A static program's executor uploads on a stream of its own, and does not always order that with
 * the stream that computes: a loop can read its condition before the upload has run, and so turn
 * too often or too seldom. Uploads for vaccel therefore use the computing stream, and wait.
 */
#include <paddle/phi/backends/context_pool.h>

#include "kernel.h"

namespace vaccel_paddle {

/* The executor chooses the kernel that Paddle has for all plug-ins, so that one is wrapped. */
void order_executor_uploads()
{
	for (auto &[key, kernel] : phi::KernelFactory::Instance().kernels()["memcpy_h2d"]) {
		if (key.backend() != phi::Backend::CUSTOM)
			continue;

		auto upload = [original = kernel](phi::KernelContext *arguments) {
			phi::Place place =
				arguments->GetDeviceContext<phi::DeviceContext>().GetPlace();

			if (place.GetDeviceType() != device_type)
				return original(arguments);

			phi::DeviceContext *computing =
				phi::DeviceContextPool::Instance().Get(place);

			arguments->SetDeviceContext(computing);
			original(arguments);
			computing->Wait();
		};
		phi::Kernel ordered(upload, kernel.GetVariadicKernelFn<void *>());

		*ordered.mutable_args_def() = kernel.args_def();
		kernel = ordered;
	}
}

} // namespace vaccel_paddle
