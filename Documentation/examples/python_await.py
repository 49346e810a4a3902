# SPDX-License-Identifier: MIT
import asyncio
import sys

import numpy as np

import vaccelrt as rt


async def main() -> None:
    x = rt.full((2, 4), 1.0, pinned=True)
    rt.ops.add(x, 1, out=x)
    await rt.Event().record()

    with rt.InferenceSet(rt.Model(sys.argv[1]), activations=2) as inferences:
        with await inferences.submit(x.numpy()) as inference:
            print(inference.output("y")[0, 0])

        requests = [np.full((2, 4), value, np.float32) for value in range(5)]
        results = await asyncio.gather(*map(inferences.run_async, requests))
        print(results[4]["y"][0, 0])


asyncio.run(main())
