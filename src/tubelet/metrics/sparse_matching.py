"""Maximum-weight matching of a sparse bipartite graph that is too large for a dense matrix."""

from collections import defaultdict
from heapq import heappop, heappush

from tubelet.core.boxes import Array


def compute_max_matching_weight(rows: Array, columns: Array, weights: Array) -> int:
    """The highest total of integer `weights` over one-to-one pairs of `rows` and `columns`.

    The Hungarian method by shortest augmenting paths, which stay local in a sparse graph. A row
    that takes its own dummy column, `~row`, is unmatched.
    """
    costs: dict[int, dict[int, int]] = {}
    for row, column, weight in zip(rows.tolist(), columns.tolist(), weights.tolist(), strict=True):
        costs.setdefault(row, {~row: 0})[column] = -weight
    potentials: defaultdict[int, int] = defaultdict(int)  # of the columns
    row_of_column: dict[int, int] = {}
    column_of_row: dict[int, int] = {}
    for start in costs:
        # Dijkstra's algorithm from `start` to the nearest free column; a free one wins a tie.
        visited: dict[int, tuple[int, int]] = {}  # each column's distance, and its row on the path
        heap: list[tuple[int, bool, int, int]] = []
        row, offset, is_taken = start, 0, True
        while is_taken:
            for column, cost in costs[row].items():
                if column not in visited:
                    distance = offset + cost - potentials[column]
                    heappush(heap, (distance, column in row_of_column, column, row))
            while heap[0][2] in visited:
                heappop(heap)
            distance, is_taken, column, row = heappop(heap)
            visited[column] = distance, row
            if is_taken:
                row = row_of_column[column]
                offset = distance - costs[row][column] + potentials[column]
        for other, (other_distance, _) in visited.items():
            potentials[other] += other_distance - distance
        column_of_row[start] = column
        while True:
            row = row_of_column[column] = visited[column][1]
            column_of_row[row], column = column, column_of_row[row]
            if row == start:
                break
    return -sum(costs[row][column] for row, column in column_of_row.items())
