"""A binary min-heap in a fixed array. Slot 0 holds the size."""

import numpy as np

from trajlake.roads.jit import inner

HEAP = np.dtype([("key", "f4"), ("item", "i4")], align=True)


@inner
def size(heap: np.ndarray) -> int:
    return heap[0]["item"]


@inner
def clear(heap: np.ndarray) -> None:
    heap[0]["item"] = 0


@inner
def lowest(heap: np.ndarray) -> float:
    """Return the smallest key, or infinity when the heap is empty."""
    return heap[1]["key"] if size(heap) else np.inf


@inner
def push(heap: np.ndarray, key: float, item: int) -> None:
    """Add an item. The caller sees to it that there is room."""
    heap[0]["item"] += 1
    at = np.uint32(size(heap))
    while at > 1 and heap[at >> np.uint32(1)]["key"] > key:
        heap[at] = heap[at >> np.uint32(1)]
        at >>= np.uint32(1)
    heap[at]["key"], heap[at]["item"] = key, item


@inner
def pop(heap: np.ndarray) -> int:
    """Remove and return the item with the smallest key."""
    top, last = heap[1]["item"], size(heap)
    heap[0]["item"] -= 1
    at, child = 1, 2
    while child < last:
        child += heap[child + 1]["key"] < heap[child]["key"]
        if heap[child]["key"] >= heap[last]["key"]:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child
    heap[at] = heap[last]
    return top
