# SPDX-License-Identifier: MIT
latency := tools/bench/latency_common.c $(BENCH)
BENCHES += $(call program,bench/latency,tools/bench/latency.c $(latency),$(BENCH_LIBS) -lOpenCL)
BENCHES += $(call program,bench/latency_scale,tools/bench/latency_scale.c $(latency),$(BENCH_LIBS))
BENCHES += $(call program,bench/threads,tools/bench/latency_threads.c $(latency),$(BENCH_LIBS))
BENCHES += $(call program,bench/copy,tools/bench/latency_copy.c $(latency),$(BENCH_LIBS))

BENCHES += bench-latency-vm
.PHONY: bench-latency-vm
bench-latency-vm: $(call internal_program,bench/latency_vm,tools/bench/latency_vm.c $(latency)) \
		$(VACCEL)
	$(VACCEL) vm --parallel -- $<
$(call obj,$(wildcard tools/bench/latency*.c)): FLAGS += -Wno-unused-parameter
