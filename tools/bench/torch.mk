# SPDX-License-Identifier: MIT
BENCHES += tools/bench/torch_eager.py tools/bench/torch_graph.py tools/bench/torch_training.py
BENCH_NEEDS += torch
