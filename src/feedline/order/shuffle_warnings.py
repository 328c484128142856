"""Telling the user when a shuffle of blocks hardly mixes."""

from __future__ import annotations

from feedline.core.arguments import format_bytes
from feedline.core.errors import warn
from feedline.core.source import Source

LEAST_SAMPLE_BYTES = 16
"""A window keeps two numbers for each sample, however small the sample."""
_FEW_BLOCKS = 4
_ENOUGH_BLOCKS = 8


def warn_of_shared_blocks(source: Source, window: int, ranks: int) -> None:
    """In the global order, each rank shares a block of each window with the next."""
    blocks = source.blocks
    needed = 2 * ranks * blocks.samples // max(1, blocks.count)
    if not blocks.single and window < needed <= blocks.samples:
        enough = -(-needed * max(LEAST_SAMPLE_BYTES, source.sample_bytes) >> 20)
        warn(
            f'With order="global", {ranks} ranks fetch this data {1 + needed / 2 / window:.1f} '
            f'times in an epoch. Pass shuffle_memory="{enough}MiB", which all ranks share.'
        )


def warn_of_poor_mixing(source: Source, capacity: int, ranks: int, chosen: bool) -> None:
    """A window holds `capacity` samples. If the user has `chosen` that, only the worst is told."""
    blocks, size = source.blocks, max(LEAST_SAMPLE_BYTES, source.sample_bytes)
    held = capacity * blocks.count // max(1, blocks.samples)
    if blocks.largest > capacity:
        one = format_bytes(blocks.largest * source.sample_bytes)
        cause = (
            f"One block of this data takes {one}, more than shuffle_memory, so samples mix only "
            "within a block"
        )
    elif not chosen and capacity * ranks < blocks.samples and held * ranks < _FEW_BLOCKS:
        cause = (
            f"shuffle_memory holds only {held} of this data's {blocks.count:,} blocks, so a batch "
            "draws on hardly more. If the data is sorted, such as by class, training suffers"
        )
    else:
        return
    enough = -(-min(blocks.samples, _ENOUGH_BLOCKS * blocks.largest) * size >> 20)
    warn(f'{cause}. Pass shuffle_memory="{enough}MiB", or convert to smaller blocks.')
