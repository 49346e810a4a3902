# SPDX-License-Identifier: MIT
"""Boxes and regions, and sizes that depend on data, against onnxruntime."""

import numpy as np
import pytest


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("least", [0.5, 9.0])
def test_suppression(bench, rand, centred, least):
    bench.write(
        f"""(float[] boxes, float[] scores) => (int64[] y) {{
            y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap, least)
        }}""",
        most=np.int64([2**63 - 1]),
        overlap=np.float32([0.3]),
        least=np.float32([least]),
    )
    bench.check(boxes=np.abs(rand(2, 200, 4)), scores=rand(2, 3, 200).round(1), tolerance=0)


@pytest.mark.parametrize(
    ("opset", "attributes", "regions"),
    [
        (11, "sampling_ratio=2, spatial_scale=0.5", 400),
        (16, "sampling_ratio=0", 9),
        (16, 'mode="max", coordinate_transformation_mode="output_half_pixel"', 9),
        (16, 'mode="max", sampling_ratio=3', 9),
        (11, "sampling_ratio=2", 0),
    ],
)
def test_regions(bench, rand, opset, attributes, regions):
    text = f"""(float[] x, float[] boxes, int64[] images) => (float[] y) {{
        y = RoiAlign<output_height=5, output_width=3, {attributes}>(x, boxes, images) }}"""
    bench.write(text, opset)
    corners = np.sort(rand(regions, 2, 2) * 9 + 6, axis=1).reshape(-1, 4)
    corners[:1] = 3
    bench.check(x=rand(2, 40, 11, 13), boxes=corners, images=np.arange(regions) % 2)


def test_the_device_keeps_to_the_order_by_which_the_host_chose(bench, rand):
    """The host multiplies and then scales, and the device fuses the two. Near ties then differ."""
    text = """(float[] x) => (int64[] chosen, int64[] order) {
        product = MatMul(x, w) scaled = Mul(product, scales) scores = Div(scaled, scales)
        top, order = TopK(scores, k) even = Mod(order, two) at = NonZero(even)
        places = Transpose(at) chosen = GatherND(order, places) }"""
    w = np.repeat(rand(300, 1), 500, axis=1)
    bench.write(text, w=w, scales=rand(500), k=np.int64([100]), two=np.int64(2))
    chosen, order = bench.run(x=rand(4, 300))
    assert chosen.tolist() == order[order % 2 == 1].tolist()
