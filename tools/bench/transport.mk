# SPDX-License-Identifier: MIT
BENCHES += bench-transport
.PHONY: bench-transport
bench-transport: $(call internal_program,bench/transport,tools/bench/transport.c $(latency)) $(VACCEL)
	$(VACCEL) vm --parallel -- $<
