# SPDX-License-Identifier: MIT
BENCHES += tools/bench/collective.py
BENCH_NEEDS += torch
