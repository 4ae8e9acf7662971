"""Hash tables and checksums."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Array, Draw, Inputs
from anabranch_conformance.corpus.placeholders import NIL, exists
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _keys(d: Draw, count: int) -> Array:
    """Distinct, and never the mark of an empty slot."""
    return d.random.permutation(np.setdiff1d(np.append(d.values(count), d.array([5])), d.array([-1])))


def _open_table(d: Draw) -> Inputs:
    keys, slots = _keys(d, 30), [-1] * 32
    for key in keys.tolist():
        slot = key * 2654435761 % 2**32 >> 27
        while slots[slot] != -1:
            slot = (slot + 1) % 32
        slots[slot] = key
    return {"slots": d.array(slots), "values": d.values(32), "query": d.queries(keys), "out": d.out()}


@algorithm(_open_table)
def linear_probing_lookup(slots, values, query, out):
    i = ab.index()
    key = query[i]
    slot = (np.uint32(key) * np.uint32(2654435761)) >> 27
    while slots[slot] != NIL:
        if slots[slot] == key:
            out[i] = values[slot]
            return
        slot = (slot + 1) & (len(slots) - 1)
    out[i] = 0


def _streams(d: Draw) -> Inputs:
    keys = d.random.choice(_keys(d, 12), (d.n, d.number(1, 8)))
    return {"keys": keys, "slots": d.array(np.full((d.n, 8), -1)), "counts": d.ints(0, 0, d.n, 8)}


@algorithm(_streams, items=FEW_ITEMS)
def quadratic_probing_count(keys, slots, counts):
    i = ab.index()
    size = slots.shape[1]
    for k in range(keys.shape[1]):
        key = keys[i, k]
        slot = key % size
        step = 1
        while slots[i, slot] != NIL and slots[i, slot] != key:
            slot = (slot + step) % size
            step += 1
        slots[i, slot] = key
        counts[i, slot] += 1


@algorithm(_streams, items=FEW_ITEMS)
def robin_hood_insert(keys, slots):
    i = ab.index()
    table = slots[i]
    mask = len(table) - 1
    for k in range(keys.shape[1]):
        key = keys[i, k]
        slot = key & mask
        distance = 0
        while table[slot] != NIL and table[slot] != key:
            theirs = (slot - (table[slot] & mask)) & mask
            if theirs < distance:
                table[slot], key = key, table[slot]
                distance = theirs
            slot = (slot + 1) & mask
            distance += 1
        table[slot] = key


def _chained_table(d: Draw) -> Inputs:
    keys, buckets, chain = _keys(d, 40), [-1] * d.number(5, 13), []
    for entry, key in enumerate(keys.tolist()):
        chain.append(buckets[key % len(buckets)])
        buckets[key % len(buckets)] = entry
    return {
        "buckets": d.array(buckets),
        "chain": d.array(chain),
        "keys": keys,
        "query": d.queries(keys),
        "out": d.out(),
    }


@algorithm(_chained_table)
def chained_lookup(buckets, chain, keys, query, out):
    i = ab.index()
    entry = buckets[query[i] % len(buckets)]
    while exists(entry) and keys[entry] != query[i]:
        entry = chain[entry]
    out[i] = entry


def _messages(d: Draw) -> Inputs:
    starts, data = d.packed([d.random.integers(0, 256, d.number(0, 3)) for _ in range(d.n - 1)] + [[255, 0]])
    return {"starts": starts, "data": data, "out": np.zeros(d.n, np.uint32)}


@algorithm(_messages, also=("uint8",), items=FEW_ITEMS)
def crc32(starts, data, out):
    i = ab.index()
    crc = np.uint32(0xFFFFFFFF)
    for k in range(starts[i], starts[i + 1]):
        crc ^= np.uint32(data[k])
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    out[i] = ~crc
