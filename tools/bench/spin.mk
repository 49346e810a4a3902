# SPDX-License-Identifier: MIT
# The library once for each time that an idle engine may spin, in microseconds.
spin_source := lib/backend/embedded_settings.c
spin_libraries := $(foreach us,0 10 50 200 1000,$(BUILD)/bench/spin/$(us).so)
$(BUILD)/bench/spin/%.so: $(LIBRARY)
	$(call say,CC)
	$(CC) -std=gnu11 $(CPPFLAGS) $(CFLAGS) $(FLAGS) -DPOLL_US=$* -shared $(LDFLAGS) -o $@ \
		-Wl,-soname,$(notdir $(LIBRARY)).$(SOVERSION) $(library_flags) $(spin_source) \
		$(call obj,$(filter-out $(spin_source),$(LIB_SOURCES))) $(LIB_LIBS)

BENCHES += tools/bench/spin.py
BENCH_NEEDS += $(spin_libraries)
