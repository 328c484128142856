"""The order that the Loader's arguments ask for."""

from __future__ import annotations

from feedline.core.errors import UsageError
from feedline.order.each_once import EachOnce
from feedline.order.endless import EndlessSamples
from feedline.order.from_sampler import Batches, EndlessBatches, SamplerOrder
from feedline.order.global_order import GlobalOrder
from feedline.order.plan import Order
from feedline.order.streaming import StreamingOrder
from feedline.sources.view import View


def order_for(
    view: View, read_samples: int, batches: Batches | None, is_global: bool, steps: int | None
) -> Order:
    if view.pipe and (is_global or steps):
        raise UsageError(
            'steps= and order="global" need access by index, which a pipe does not have. Save the '
            "data as a file, or end the loop yourself."
        )
    if batches is not None:
        sampled = SamplerOrder(view, batches, read_samples)
        return EndlessBatches(steps, sampled) if steps else sampled
    plain = GlobalOrder(view, read_samples) if is_global else EachOnce(view, read_samples)
    if steps:
        return EndlessSamples(steps, plain)
    return StreamingOrder(plain, view.pipe) if view.streams else plain
