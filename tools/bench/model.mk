# SPDX-License-Identifier: MIT
BENCHES += tools/bench/model.py
BENCH_NEEDS += $(call program,bench/model_side,tools/bench/model_side.c tools/bench/model_peer.c \
	$(BENCH),$(BENCH_LIBS) -ldl)
BENCH_NEEDS += $(foreach name,resnet18 resnet50 mobilenetv2 vit minilm distilgpt2 \
	densenet121 shufflenetv2 lstm decoder minilm-quantized resnet18-static resnet50-static \
	mobilenetv2-static decoder-int4 decoder-int4-int8, \
	$(MODELS)/$(name).onnx)
