// SPDX-License-Identifier: MIT
/* What the checker needs to know of PyTorch. */
#include <initializer_list>
#include <string>
#include <utility>
#include <vaccel/check.h>

namespace c10::vaccel {
namespace {

void registerAtenLabels(vaccel_check_property property, std::initializer_list<const char *> names)
{
	for (const char *name : names)
		vaccel_check_register("torch", property, (std::string("aten::") + name).c_str());
}

/*
 * The CPU fallback copies the elements of each argument that is not an `out`, under the operator's
 * name. So the copy stands for the operator's own read, unless the operator may leave some values
 * alone. Other libraries' operators are left out: they often take outputs as ordinary arguments.
 */
void registerFallbackReads()
{
	registerAtenLabels(VACCEL_CHECK_READS_ALL, { "*" });
	/* These overwrite some or all of an argument. */
	registerAtenLabels(VACCEL_CHECK_READS_NONE,
			   { "*scatter*", "*index_put*", "index_copy*", "index_reduce*", "put*",
			     "*fill*", "_cumm??_helper*", "rrelu_with_noise*", "_fused_sgd*",
			     "_fused_moving_avg*", "_philox_*" });
	/* These ignore an argument if beta is 0. */
	registerAtenLabels(VACCEL_CHECK_READS_NONE, { "*addmm*", "*addbmm*", "addmv*", "addr*" });
	/* These may want only an argument's shape. */
	registerAtenLabels(VACCEL_CHECK_READS_NONE,
			   { "*backward*", "*_like*", "new_*", "*resize*", "set_*", "is_set_to",
			     "_fused_sdp_choice", "_nested_*", "_reshape_alias*", "as_strided*",
			     "unfold*", "view*" });
	/* These choose elements by an index, a mask or a length. */
	registerAtenLabels(VACCEL_CHECK_READS_SOME,
			   { "*index*", "gather*", "take*", "*embedding*", "*masked_*", "where*",
			     "narrow_copy*", "nll_loss*", "_ctc_loss*", "segment_reduce*",
			     "grid_sampler*", "*attention*", "*_padded_*" });
	/* These may read one triangle of a matrix, or its diagonal. */
	registerAtenLabels(VACCEL_CHECK_READS_SOME, { "*linalg_*", "*cholesky*", "tri[alu]*",
						      "lu_unpack*", "ormqr*", "trace*" });
}

void registerAdviceOnWaits()
{
	const std::pair<vaccel_check_property, const char *> advice[] = {
		{ VACCEL_CHECK_STREAM_WAIT_EVENT, "Event.record() and Stream.wait_event()" },
		{ VACCEL_CHECK_HOST_WAIT_EVENT, "Event.record() and Event.synchronize()" },
		{ VACCEL_CHECK_AVOID_VALUE,
		  "keep the value in a tensor, choose with torch.where(), and call .item() less often" },
		{ VACCEL_CHECK_AVOID_DOWNLOAD,
		  "copy to pinned memory with non_blocking=True, and call Event.synchronize() only before reading that" },
		{ VACCEL_CHECK_AVOID_UPLOAD,
		  "copy with .to(device, non_blocking=True), or make the tensor on the device" },
		{ VACCEL_CHECK_AVOID_SHAPE,
		  "keep the shape fixed, with torch.where(), masked_fill(), nonzero_static() or output_size=" },
	};

	for (const auto &[property, text] : advice)
		vaccel_check_register("torch", property, text);
}

__attribute__((constructor)) void registerWithChecker()
{
	for (const char *files :
	     { "*/libtorch*.so", "*/libc10.so", "*/vaccel/torch/*.so", "*/torch/include/*" })
		vaccel_check_register("torch", VACCEL_CHECK_NATIVE_FILES, files);
	for (const char *package : { "torch/torch_version.py", "vaccelrt/pytest_plugin.py" })
		vaccel_check_register(nullptr, VACCEL_CHECK_PYTHON_PACKAGE, package);
	vaccel_check_register("torch", VACCEL_CHECK_STREAM_WAIT,
			      "Stream.wait_stream() or Stream.wait_event()");
	vaccel_check_register("torch", VACCEL_CHECK_HOST_WAIT,
			      "Stream.synchronize() or Event.synchronize()");
	vaccel_check_register("torch", VACCEL_CHECK_RECORD_STREAM, "Tensor.record_stream()");
	vaccel_check_register("torch", VACCEL_CHECK_WORK_OBJECTS, "c10d::* (async)");
	registerFallbackReads();
	registerAdviceOnWaits();
}

} // namespace
} // namespace c10::vaccel
