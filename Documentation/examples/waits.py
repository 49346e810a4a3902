# SPDX-License-Identifier: MIT
import torch

main, side = torch.vaccel.current_stream(), torch.vaccel.Stream()
x = torch.ones(1024, device="vaccel")
y = torch.empty(1024, device="vaccel")
for _ in range(10):
    x.add_(1)
    torch.vaccel.synchronize()
    with torch.vaccel.stream(side):
        torch.mul(x, 2, out=y)
    main.wait_stream(side)
