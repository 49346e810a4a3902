# SPDX-License-Identifier: MIT
import torch

batches = [torch.full([1024], float(n)).pin_memory() for n in range(4)]
total = torch.zeros(1024, device="cuda")
uploads = torch.cuda.Stream()
for batch in batches:
    with torch.cuda.stream(uploads):
        x = batch.to("cuda", non_blocking=True)
    torch.cuda.current_stream().wait_stream(uploads)
    x.record_stream(torch.cuda.current_stream())
    total += x
print(total[0].item())
