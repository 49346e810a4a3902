# SPDX-License-Identifier: MIT
LIB_SOURCES += $(wildcard lib/collective/*.c)
