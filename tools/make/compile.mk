# SPDX-License-Identifier: MIT
# Objects. Each depends on its headers, and on the build.mk beside it, which may set its FLAGS.

c_only := -std=gnu11 -Wmissing-prototypes -Wstrict-prototypes

$(BUILD)/obj/%.o: %.c $$(wildcard $$(*D)/build.mk) | $(GENERATED)
	$(call say,CC)
	$(CC) $(c_only) $(CPPFLAGS) $(CFLAGS) $(FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.cpp $$(wildcard $$(*D)/build.mk) | $(GENERATED)
	$(call say,CXX)
	$(CXX) -std=gnu++17 $(CPPFLAGS) $(CXXFLAGS) $(FLAGS) -MMD -MP -c $< -o $@

# The harness passes every test arguments that it may not use, and compares mixed signs.
$(BUILD)/obj/tests/%.o: FLAGS += -Itests -isystem $(dir $(KERNEL_TOOLS))tools/testing/selftests \
	-Wno-unused-parameter -Wno-sign-compare
$(BUILD)/obj/tests/%.o: c_only += -Wno-missing-prototypes
$(filter $(BUILD)/obj/tests/%,$(OBJECTS)): | $(KERNEL_TOOLS)

$(KERNEL_TOOLS):
	$(call say,FETCH)
	python3 tools/vm/prepare.py tools
