"""Finds a tree's readings, and for each the nearest enclosing time, quality and names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.decode.mapping import UNMAPPED, VALUE
from monitor.decode.tree import ARRAY, KIND, NULL, PARENT, Nodes, Tree, to_int64
from monitor.model.arrays import Flags, Ints, inlined, kernel

SLOT, RANK, SCOPE_DEPTH = range(3)  # The columns of a role.


@inlined
def _is_scalar_array(nodes: Nodes, node: int) -> bool:
    """An array of scalars at a value path is one non-numeric reading."""
    child = min(node + 1, len(nodes) - 1)
    is_parent = nodes[node, KIND] == ARRAY and nodes[child, PARENT] == node
    return bool(is_parent and nodes[child, KIND] > ARRAY)


@inlined
def _find_owner(nodes: Nodes, container: int, scope_depth: int) -> int:
    """Return the container that a field applies to, which is within its own array element."""
    for _ in range(scope_depth):
        ancestor = to_int64(nodes[np.uint64(container), PARENT])
        if ancestor < 0 or nodes[np.uint64(ancestor), KIND] == ARRAY:
            break
        container = ancestor
    return container


@kernel
def _classify_nodes(
    nodes: Nodes, paths: Ints, roles: Ints,
    slot_nodes: Nodes, has_readings: Flags, readings: Ints, assignments: Ints, unmapped: Ints,
) -> tuple[int, int, int]:  # fmt: skip
    u = np.uint64
    reading_count = assignment_count = unmapped_count = 0
    for node in range(len(nodes)):
        parent, kind = to_int64(nodes[u(node), PARENT]), nodes[u(node), KIND]
        path = u(paths[u(node)])
        slot = roles[path, SLOT]
        if kind <= ARRAY:
            for column in range(slot_nodes.shape[1]):
                slot_nodes[u(node), u(column)] = -1
            is_element = parent < 0 or nodes[u(parent), KIND] == ARRAY
            if is_element or (slot == VALUE and not _is_scalar_array(nodes, node)):
                continue
        if slot == VALUE:
            readings[u(reading_count)] = node
            reading_count += 1
            while parent >= 0 and not has_readings[u(parent)]:
                has_readings[u(parent)] = True
                parent = to_int64(nodes[u(parent), PARENT])
        elif slot == UNMAPPED and kind > NULL:
            unmapped[u(unmapped_count)] = node
            unmapped_count += 1
        elif slot >= 0 and kind != NULL:
            owner = _find_owner(nodes, parent, roles[path, SCOPE_DEPTH])
            previous_node = slot_nodes[u(owner), u(slot)]
            if previous_node < 0 or roles[path, RANK] <= roles[paths[previous_node], RANK]:
                slot_nodes[u(owner), u(slot)] = node
            row = u(assignment_count)
            assignments[0, row], assignments[1, row], assignments[2, row] = node, slot, owner
            assignment_count += 1
    return reading_count, assignment_count, unmapped_count


@kernel
def _gather_fields(
    nodes: Nodes, slot_nodes: Nodes, readings: Ints, row_indexes: Ints, fields: Ints
) -> int:
    u = np.uint64
    count, previous, ancestor = 0, -1, -2
    inherited = np.empty(slot_nodes.shape[1], np.int32)
    for index in range(len(readings)):
        owner = to_int64(nodes[u(readings[index]), PARENT])
        if owner != previous:
            previous, outer = owner, to_int64(nodes[u(owner), PARENT])
            if outer != ancestor:
                ancestor = outer
                for slot in range(len(inherited)):
                    inherited[slot] = -1
                while outer >= 0:
                    for slot in range(len(inherited)):
                        inherited[slot] = (
                            slot_nodes[u(outer), slot] if inherited[slot] < 0 else inherited[slot]
                        )
                    outer = to_int64(nodes[u(outer), PARENT])
            for slot in range(len(inherited)):
                local = slot_nodes[u(owner), slot]
                fields[slot, u(count)] = local if local >= 0 else inherited[slot]
            count += 1
        row_indexes[index] = count - 1
    return count


@dataclass(slots=True)
class FieldRows:
    """Sibling readings share a row of fields."""

    reading: Ints  # Nodes.
    row_indexes: Ints  # By reading.
    fields: Ints  # [slot, row]: a node, or -1.

    def expand_to_readings(self, by_row: NDArray[Any]) -> NDArray[Any]:
        return by_row if len(by_row) == len(self.row_indexes) else by_row.take(self.row_indexes)

    def get_first_readings(self, rows: Ints) -> Ints:
        return self.reading[self.row_indexes.searchsorted(rows)]


class FieldIndex:
    def __init__(self, tree: Tree, paths: Ints, roles: Ints, slot_count: int) -> None:
        count = len(tree.nodes)
        self.slot_nodes = np.empty((count, slot_count), np.int32)  # By container.
        self.has_readings = np.zeros(count, np.bool_)  # By container.
        readings, assignments = np.empty(count, np.int64), np.empty((3, count), np.int64)
        unmapped = np.empty(count, np.int64)
        outputs = self.slot_nodes, self.has_readings, readings, assignments, unmapped
        counts = _classify_nodes(tree.nodes, paths, roles, *outputs)
        self.unmapped = unmapped[: counts[2]]  # The scalars that no rule covers.
        self.readings, self._assignments = readings[: counts[0]], assignments[:, : counts[1]]

    def get_slot_nodes(self, slot: int) -> Ints:
        return np.extract(self._assignments[1] == slot, self._assignments[0])

    def get_slot_nodes_without_readings(self, slot: int) -> Ints:
        """Return the nodes that fill `slot` of a container without readings."""
        nodes, _, owners = self._assignments.compress(
            ~self.has_readings.take(self._assignments[2]), axis=1
        )
        return np.extract(self.slot_nodes[owners, slot] == nodes, nodes)

    def gather_rows(self, tree: Tree, readings: Ints) -> FieldRows:
        row_indexes = np.empty(len(readings), np.int64)
        fields = np.empty((self.slot_nodes.shape[1], len(readings)), np.int64)
        count = _gather_fields(tree.nodes, self.slot_nodes, readings, row_indexes, fields)
        return FieldRows(readings, row_indexes, fields[:, :count])
