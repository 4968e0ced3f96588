"""Packs prepared records into rows, and counts the scores that each kernel computes for them."""

from pathlib import Path

import numpy as np

from factsum_jax.kernels.attention import SegmentMask
from factsum_jax.kernels.fused_backends import PackedBackend
from factsum_jax.kernels.gpu import cudnn
from factsum_jax.kernels.trial import packed_rows
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import Cursor, Shape, plans, target_row_for

HEAD_DIM, _ROW = 64, 1024
_TILES = (1, 1), (64, 64), (64, 128), (128, 128)


def masks_of(records: Path, rows: int) -> dict[str, SegmentMask]:
    """Returns the masks of a model's three kinds of attention, for a run's first batch."""
    index = open_prepared(records).split("train").index
    targets = index["unfiltered"]["summary"] + 2  # A target also has `<s>` and `</s>`.
    lengths = np.stack([np.minimum(index["source"], _ROW), targets], 1).astype(int)
    shape = Shape(rows, _ROW, max(target_row_for(lengths, _ROW, rows), int(targets.max())))
    plan, _ = next(plans(lengths, shape, 0, Cursor()))
    source, target = (
        packed_rows(length, *(lengths[row, side].tolist() for row in plan))
        for side, length in enumerate(shape[1:])
    )
    room = PackedBackend(kernel=cudnn.packed_attention).room_for_examples(int(source.max()))
    return {
        "encoder": SegmentMask(source, source, False, room),
        "decoder": SegmentMask(target, target, True, room),
        "cross": SegmentMask(target, source, False, room),
    }


def needed_scores(mask: SegmentMask) -> int:
    """Counts the query-key pairs within examples. Like `flops.py`, it ignores causal masking."""
    same = np.asarray(mask._replace(causal=False).visible())
    return int((same & (mask.queries > 0)[..., None]).sum())


def arithmetic(masks: list[SegmentMask]) -> dict[str, float]:
    """Returns the FLOPs that cuDNN is asked for, as a multiple of what the examples need.

    cuDNN rounds each example up to whole tiles of queries and keys, and chooses their size itself.
    """
    needed, found = sum(map(needed_scores, masks)), {}
    extents = [cudnn.extents(m, m.most_examples or 0, m.queries.shape[1]) for m in masks]
    for tile in _TILES:
        total = 0
        for each in extents:
            sides = zip(each[:2], tile, strict=True)
            queries, keys = (np.ceil(x.clip(0) / n) * n for x, n in sides)
            total += int((queries * keys).sum())
        found[f"by offsets, in tiles of {tile[0]} x {tile[1]}"] = total / needed
    channels = HEAD_DIM + cudnn.codes(max(m.most_examples or 0 for m in masks) + 1).shape[1]
    whole = sum(m.queries.size * m.keys.shape[1] for m in masks)
    return found | {"over whole rows": whole * channels / HEAD_DIM / needed}
