# SPDX-License-Identifier: MIT
BENCHES += tools/bench/torch_eager.py
BENCH_NEEDS += torch
