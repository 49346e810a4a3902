# SPDX-License-Identifier: MIT
LIB_LIBS += -ldw
$(call obj,lib/observers/checker/installed.c): lib/observers/checker/installed.py
