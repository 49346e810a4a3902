# SPDX-License-Identifier: MIT
import vaccelrt as rt

x, graph = rt.zeros(2), rt.Graph()
with graph.capture():  # nothing runs in this block
    y = rt.ops.mul(rt.ops.add(x, 1), 2)

for value in 1, 2:
    x.copy_from([value, value])  # the graph has x's address, so the input is copied there
    graph.replay()
    print(y.numpy().tolist())
