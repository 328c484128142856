"""The order that the Loader's arguments ask for."""

from __future__ import annotations

from feedline.core.errors import UsageError
from feedline.order.fixed_steps import EndlessSamples
from feedline.order.from_sampler import Batches, EndlessBatches, SamplerOrder
from feedline.order.global_order import GlobalOrder
from feedline.order.global_sequence import GlobalSequence
from feedline.order.local_order import LocalOrder
from feedline.order.mix_sequence import MixSequence
from feedline.order.plan import Order
from feedline.order.streaming import StreamingOrder
from feedline.sources.mix import Mixed
from feedline.sources.view import View


def view_to_read(view: View, sampled: bool) -> View:
    """The view whose indices the order's plans give."""
    return View(view.base.joined) if isinstance(view.base, Mixed) and not sampled else view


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
    plain: GlobalOrder | LocalOrder = LocalOrder(view, read_samples)
    if isinstance(view.base, Mixed):
        plain = GlobalOrder(MixSequence(view.base), read_samples, spreads=not is_global)
    elif is_global:
        plain = GlobalOrder(GlobalSequence(view, read_samples), read_samples)
    if steps:
        return EndlessSamples(steps, plain)
    return StreamingOrder(plain, view.pipe) if view.streams else plain
