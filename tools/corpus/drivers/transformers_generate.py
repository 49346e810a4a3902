# SPDX-License-Identifier: MIT
"""Generate from a small Llama, with its KV cache on the device and then offloaded to the host."""

import argparse

import torch
from transformers import LlamaConfig, LlamaForCausalLM

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--beams", type=int, default=1)
parser.add_argument("--side-stream", action="store_true", help="generate on a stream of our own")
options = parser.parse_args()

torch.manual_seed(0)
if options.side_stream:
    torch.cuda.set_stream(torch.cuda.Stream())
config = LlamaConfig(
    vocab_size=64,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=3,
    num_attention_heads=2,
    initializer_range=0.3,
    eos_token_id=None,
)
model = LlamaForCausalLM(config).cuda().eval()
prompt = torch.randint(3, 64, (1, 8)).cuda()
for cache in "dynamic", "offloaded":
    tokens = model.generate(
        prompt, max_new_tokens=6, num_beams=options.beams, cache_implementation=cache
    )
    print(f"{cache} cache:", tokens[0, 8:].tolist())
