"""An open-addressing hash table, with linear probing, from 64-bit feature keys to consecutive IDs.

A slot stores the key's upper 32 bits, and the ID in its lower 32 bits. An empty slot is 0.
"""

from typing import Any

import numpy as np

from rosenblatt.core.arrays import Integers
from rosenblatt.perceptron.jit import simd
from rosenblatt.perceptron.jit.compiler import compile_inline, compile_without_refcounts

_ID_MASK = np.uint64(2**32 - 1)
_INSERT_BATCH_SIZE = 2**16  # Capacity is reserved per batch, since most keys of a corpus are duplicates.
_PREFETCH_DISTANCE = 96  # The number of keys by which prefetching runs ahead of the lookup.


class FeatureHashTable:
    """A hash table that assigns IDs from 1, in insertion order. `keys[id]` is the key of an ID."""

    def __init__(self, keys: Integers) -> None:
        self.keys = np.append(np.uint64(0), keys)
        self.key_count = len(self.keys)
        self._rebuild_slots()

    def lookup(self, keys: Integers) -> Integers:
        """Return the ID of each of `keys`, or 0 for a missing key."""
        key_ids = np.empty(keys.shape, np.int32)
        _lookup_keys(self._slots, keys.ravel(), key_ids.ravel())
        return key_ids

    def insert(self, keys: Integers) -> Integers:
        """Return the ID of each of `keys`, assigning the next ID to each new key."""
        key_ids = np.empty(keys.shape, np.int32)
        for batch_start in range(0, keys.size, _INSERT_BATCH_SIZE):
            batch_keys = keys.ravel()[batch_start : batch_start + _INSERT_BATCH_SIZE]
            required_capacity = self.key_count + len(batch_keys)
            if required_capacity > len(self.keys):
                self.keys = np.pad(self.keys, (0, 2 * required_capacity))
                self._rebuild_slots()
            self.key_count = _insert_keys(
                self._slots, self.keys, self.key_count, batch_keys, key_ids.ravel()[batch_start:]
            )
        return key_ids

    def _rebuild_slots(self) -> None:
        """Reallocate and refill the slots, so that the load factor stays below 0.5 until `self.keys` is full."""
        self._slots = np.zeros(2 << len(self.keys).bit_length(), np.uint64)
        _fill_slots(self._slots, self.keys[: self.key_count])


@compile_without_refcounts
def _fill_slots(slots: Integers, keys: Integers) -> None:
    for key_id in range(1, len(keys)):
        slots[_find_slot(slots, keys, key_id)] = keys[key_id] & ~_ID_MASK | np.uint64(key_id)


@compile_inline
def _find_slot(slots: Integers, keys: Integers, key_index: int) -> Any:
    """Return the index of the slot that contains `keys[key_index]`, or of the empty slot where it belongs."""
    slot_mask = np.uint64(len(slots) - 1)
    key = keys[key_index]
    upcoming_key = keys[min(key_index + _PREFETCH_DISTANCE, len(keys) - 1)]
    simd.prefetch_address(simd.get_pointer(slots, 0), np.intp(upcoming_key & slot_mask))
    slot_index = key & slot_mask
    # The minimum is 0 for an empty or a matching slot. A single branch is predicted better than two.
    while min(slots[slot_index], (slots[slot_index] ^ key) & ~_ID_MASK):
        slot_index = (slot_index + np.uint64(1)) & slot_mask
    return slot_index


@compile_without_refcounts
def _lookup_keys(slots: Integers, keys: Integers, key_ids: Integers) -> None:
    for key_index in range(len(keys)):
        key_ids[key_index] = slots[_find_slot(slots, keys, key_index)] & _ID_MASK


@compile_without_refcounts
def _insert_keys(slots: Integers, stored_keys: Integers, key_count: int, keys: Integers, key_ids: Integers) -> int:
    """Insert `keys`, write their IDs to `key_ids`, and return the new `key_count`."""
    for key_index, key in enumerate(keys):
        slot_index = _find_slot(slots, keys, key_index)
        if not slots[slot_index]:
            slots[slot_index] = key & ~_ID_MASK | np.uint64(key_count)
            stored_keys[key_count] = key
            key_count += 1
        key_ids[key_index] = slots[slot_index] & _ID_MASK
    return key_count
