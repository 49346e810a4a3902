# SPDX-License-Identifier: MIT
# The C tests find their models beside themselves.
model_test_files := $(patsubst %.textproto,$(BUILD)/%.onnx,$(wildcard tests/model/models/*.textproto))

$(BUILD)/tests/model/models/%.onnx: tests/model/models/%.textproto
	$(call say,GEN)
	protoc-c --proto_path=$(dir $(ONNX_PROTO)) --encode=onnx.ModelProto $(ONNX_PROTO) <$< >$@

model_tests := $(call program,tests/model/plan,tests/model/plan.c) \
	$(call internal_program,tests/model/older_module,tests/model/older_module.c) \
	$(call internal_program,tests/model/inference_set,tests/model/inference_set.c, \
		-Xlinker --wrap=vaccel_stream_create)
$(model_tests): | $(model_test_files)
NATIVE_TESTS += $(model_tests)
VM_USER_TESTS += $(model_tests)

PYTEST_NEEDS += $(call program,tests/model/example,Documentation/examples/inference.c) \
	$(model_test_files)
