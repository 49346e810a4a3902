# SPDX-License-Identifier: MIT
BENCHES += tools/bench/check.py
BENCH_NEEDS += $(call program,bench/check_commands,tools/bench/check_commands.c)

# The library once more, with the runtime's hooks compiled out. Its name lets both be loaded.
hooked_sources = $(filter lib/runtime/%,$(LIB_SOURCES))
hookless := $(BUILD)/bench/libhookless.so
$(hookless): $(LIBRARY)
	$(call say,CC)
	$(CC) -std=gnu11 $(CPPFLAGS) $(CFLAGS) $(FLAGS) -DVRT_HOOKS=0 -DVACCEL_VERSION='"$(VERSION)"' \
		-shared -Wl,-soname,$(@F) $(library_flags) $(LDFLAGS) -o $@ \
		$(hooked_sources) $(call obj,$(filter-out $(hooked_sources),$(LIB_SOURCES))) $(LIB_LIBS)

check_calls := tools/bench/check_calls.c tools/bench/latency_common.c $(BENCH)
BENCH_NEEDS += $(call plugin,bench/check_calls.so,$(check_calls),$(BENCH_LIBS))
BENCH_NEEDS += $(call link,$(BUILD)/bench/check_calls_hookless.so,$(check_calls),$(hookless), \
	-shared $(hookless) -Xlinker -rpath='$$$$ORIGIN' $(BENCH_LIBS))
