"""This module joins the pieces that windows cut plants and ground into. It holds few outlines at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from pyarrow.feather import read_table
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from weedsight.core.classes import weed_indices
from weedsight.mapping.batches import in_batches
from weedsight.mapping.collars import with_collars
from weedsight.mapping.flight import Flight
from weedsight.mapping.parts import SEEN, Part, stored_outlines

MOST_CORNERS = 20_000
"""A patch with more stays cut at the windows' edges. Whole, a carpet of weeds would fit in no memory."""
_OF_WHOLE = {"class_index": "first", "faint": "first", "confidence": "max", "rim": "any"}


def whole_pieces(parts: Sequence[Part], flight: Flight) -> Iterator[pd.DataFrame]:
    """Yield batches of whole pieces, with the ground in the last. `share` is less than 1 where a patch stays cut."""
    at_edges, waiting, ground, done = _at_edges(parts), pd.DataFrame(), [], 0
    for table in in_batches(read_table(part.pieces, memory_map=False) for part in parts):
        table["outline"] = shapely.from_wkb(table["outline"])
        own = {name: table.loc[table["at_edge"], name].to_numpy() for name in ("pixels", "outline")}
        waiting = pd.concat([waiting, at_edges[done : (done := done + table["at_edge"].sum())].assign(**own)])
        is_ready = waiting["last_piece"] < done
        joined, waiting = _joined(waiting[is_ready], weed_indices(flight.card.classes)), waiting[~is_ready]
        table = pd.concat([table[~table["at_edge"]].assign(share=1.0), joined], ignore_index=True)[list(joined)]
        ground.append(table[is_ground := table["class_index"] <= SEEN])
        yield table[~is_ground]
    yield with_collars(pd.concat(ground, ignore_index=True), flight.grid)


def _at_edges(parts: Sequence[Part]) -> pd.DataFrame:
    """Describe each piece at a window's edge by the `patch` that it belongs to, without reading any outline."""
    tables, seams, count = [], [], 0
    for part in parts:
        table = read_table(part.pieces, [*_OF_WHOLE, "corners", "at_edge"], memory_map=False, use_threads=False)
        tables.append(table.filter(table["at_edge"]))
        seams.append(np.load(part.seams) + (count, 0, 0, 0, 0))
        count += len(tables[-1])
    pieces, (piece, *ends) = pa.concat_tables(tables).to_pandas(), np.concatenate(seams).T
    pieces["part"] = np.arange(len(parts)).repeat(list(map(len, tables)))
    kind, lines = (pieces["class_index"] * 2 + pieces["faint"]).to_numpy(), shapely.box(*ends)
    a, b = piece[shapely.STRtree(lines).query(lines)]  # Lines along the axes meet if their bounds do.
    alike = kind[a] == kind[b]
    graph = coo_array((np.ones(alike.sum()), (a[alike], b[alike])), (count, count))
    patches = pieces.groupby(patch := connected_components(graph, directed=False)[1])
    stays_cut = (patches["corners"].transform("sum") > MOST_CORNERS) & (pieces["class_index"] > SEEN)
    table = pd.DataFrame({name: patches[name].transform(rule) for name, rule in _OF_WHOLE.items()})
    table = table.assign(patch=patch, part=pieces["part"].where(stays_cut, -1), last_piece=table.index)
    table["last_piece"] = table.groupby(["patch", "part"])["last_piece"].transform("max")
    return table.assign(share=1 / table.groupby("patch")["part"].transform("nunique"))


def _joined(pieces: pd.DataFrame, weeds: list[int]) -> pd.DataFrame:
    """Join the pieces of each patch. Of one that stays cut, collect those of each window."""
    groups = pieces.groupby(["patch", "part"])
    table = groups.agg(dict.fromkeys([*_OF_WHOLE, "share"], "first") | {"pixels": "sum"})
    shapes, outlines = np.empty(len(table), object), pieces["outline"].to_numpy()
    for row, key in enumerate(table.index):
        own = outlines[groups.indices[key]]
        is_apart = len(own) == 1 or key[1] >= 0
        shapes[row] = shapely.multipolygons(shapely.get_parts(own)) if is_apart else shapely.union_all(own)
    whole = table["share"].to_numpy() == 1
    return table.assign(outline=stored_outlines(shapes, table["class_index"].to_numpy(), whole, weeds))
