// SPDX-License-Identifier: MIT
/*
 * Reads that a front end makes under internal waits, to run an operator on the CPU.
 *
 * PyTorch's fallback copies the elements of each argument that is not an `out`, under the
 * operator's name. So the copy stands for the operator's own read, unless the operator may leave
 * some values alone. Nothing is known of other libraries' operators, which often take their
 * outputs as ordinary arguments, and Paddle copies whole tensors whatever it needs of them.
 */
#include <fnmatch.h>
#include <string.h>

#include "shadow.h"

#define ATEN "aten::"

static const char *const may_use_none[] = {
	/* These overwrite some or all of an argument. */
	"*scatter*", "*index_put*", "index_copy*", "index_reduce*", "put*", "*fill*",
	"_cumm??_helper*", "rrelu_with_noise*", "_fused_sgd*", "_fused_moving_avg*", "_philox_*",
	/* These ignore an argument if beta is 0. */
	"*addmm*", "*addbmm*", "addmv*", "addr*",
	/* These may want only an argument's shape. */
	"*backward*", "*_like*", "new_*", "*resize*", "set_*", "is_set_to", "_fused_sdp_choice",
	"_nested_*", "_reshape_alias*", "as_strided*", "unfold*", "view*", NULL
};

static const char *const uses_some[] = {
	/* These choose elements by an index, a mask or a length. */
	"*index*", "gather*", "take*", "*embedding*", "*masked_*", "where*", "narrow_copy*",
	"nll_loss*", "_ctc_loss*", "segment_reduce*", "grid_sampler*", "*attention*", "*_padded_*",
	/* These may read one triangle of a matrix, or its diagonal. */
	"*linalg_*", "*cholesky*", "tri[alu]*", "lu_unpack*", "ormqr*", "trace*", NULL
};

static bool is_listed(const char *name, const char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, name, 0))
		patterns++;
	return *patterns;
}

enum vck_use vck_use_of_internal_read(const char *label)
{
	if (!label || strncmp(label, ATEN, strlen(ATEN)) != 0 ||
	    is_listed(label + strlen(ATEN), may_use_none))
		return VCK_MAY_USE_NONE;
	return is_listed(label + strlen(ATEN), uses_some) ? VCK_USES_SOME : VCK_USES_ALL;
}
