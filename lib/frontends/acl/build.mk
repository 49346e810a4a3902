# SPDX-License-Identifier: MIT
acl_sources := $(call find,lib/frontends/acl,*.c)
ACL_LIBRARY := $(call library,ascendcl,$(acl_sources),-ljansson -lm \
	-Xlinker --version-script=tools/make/ascendcl.map)
$(ACL_LIBRARY).$(VERSION): tools/make/ascendcl.map
ACL_FLAGS := -Ilib/frontends/acl/include

$(call obj,$(acl_sources)): FLAGS += $(ACL_FLAGS) -fno-plt

# The vendor splits the same calls over further libraries, which programs link or load by name.
acl_aliases := $(patsubst %,lib%.so,acl_cblas acl_op_compiler msprofiler nnopbase opapi)
$(acl_aliases:%=$(BUILD)/lib/%): lib/frontends/acl/build.mk | $(ACL_LIBRARY)
	$(call say,GEN)
	ln -sf libascendcl.so.$(SOVERSION) $@

# It also has a header for each family of aclnn's operators. Here each includes them all.
aclnn_families := \
	abs add add_rms_norm addcdiv arange argmax argsort avgpool2d batch_matmul cast cat \
	clamp constant_pad_nd convolution copy cos cumsum div elu embedding eq_tensor exp \
	fill_scalar fused_infer_attention_score_v2 gather_v2 geglu gelu gelu_v2 ger group_norm \
	grouped_matmul_v3 gt_scalar hardsigmoid hardswish im2col index_copy index_fill_tensor \
	index_select layer_norm leaky_relu log logical_not logsoftmax masked_fill_scalar matmul \
	max_pool mean mm mul mv neg norm permute pow pow_tensor_tensor \
	recurrent_gated_delta_rule reduce_sum reflection_pad1d relu repeat repeat_interleave \
	rms_norm roll scatter sigmoid sign silu sin slice softmax \
	softmax_cross_entropy_with_logits softplus sqrt sub sum swi_glu tanh threshold \
	trans_matmul_weight triangular_solve tril triu upsample_nearest_2d \
	weight_quant_batch_matmul_v2 zero
aclnn_headers := $(aclnn_families:%=$(BUILD)/include/aclnnop/aclnn_%.h)
$(aclnn_headers) &:
	mkdir -p $(@D)
	for header in $(aclnn_headers); do echo '#include "../aclnn/aclnn_ops.h"' >$$header; done

# The layout that a project's build expects of the vendor's toolkit, for `vaccel env acl`. Its links
# are relative, so an installation takes it as it is.
toolkit := lib/vaccel/ascend
toolkit_libraries := libascendcl.so $(acl_aliases)
$(BUILD)/$(toolkit)/lib64: lib/frontends/acl/build.mk
	$(call say,GEN)
	rm -rf $@ && mkdir $@
	ln -sfT ../../../include $(@D)/include
	ln -s $(addprefix ../../../,$(toolkit_libraries) libascendcl.so.$(SOVERSION) \
		libvaccelrt.so.$(SOVERSION)) $@

ALL += $(ACL_LIBRARY) $(acl_aliases:%=$(BUILD)/lib/%) $(aclnn_headers) $(BUILD)/$(toolkit)/lib64 \
	$(call pkg_config,vaccel-acl,lib/frontends/acl)
acl_headers := $(call find,lib/frontends/acl/include,*.h)
acl_module := $(call cffi_module,acl/_c,lib/frontends/acl/include,$(acl_headers),-lascendcl)
$(acl_module): $(ACL_LIBRARY)
PYTHON_MODULES += $(acl_module)
PYTHON_LIBRARIES += ascendcl

# A wheel cannot hold links, so there the headers are copies, and the libraries linker scripts.
$(BUILD)/gen/acl/alias.ld: library := -lascendcl
$(BUILD)/gen/acl/toolkit.ld: library := ../../../libascendcl.so.$(SOVERSION)
$(BUILD)/gen/acl/alias.ld $(BUILD)/gen/acl/toolkit.ld:
	$(call say,GEN)
	echo 'INPUT($(library))' >$@

$(BUILD)/include/aclnnop: $(aclnn_headers)
acl_folders := $(wildcard lib/frontends/acl/include/*) $(BUILD)/include/aclnnop
PYTHON_FILES += $(foreach place,include $(toolkit)/include, \
		$(foreach folder,$(acl_folders),$(folder):vaccelrt/$(place)/$(notdir $(folder)))) \
	$(addprefix $(BUILD)/gen/acl/alias.ld:vaccelrt/lib/,$(acl_aliases)) \
	$(addprefix $(BUILD)/gen/acl/toolkit.ld:vaccelrt/$(toolkit)/lib64/,$(toolkit_libraries))
