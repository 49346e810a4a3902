# SPDX-License-Identifier: MIT
LIB_LIBS += -ldw
$(call obj,lib/check/installed.c): lib/check/installed.py
