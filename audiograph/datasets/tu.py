"""Graph data sets in the TU text format, such as ENZYMES."""

import hashlib
from pathlib import Path

import numpy as np

from audiograph.config.recipe import MAX_NODES
from audiograph.datasets.corpus import Corpus, GraphStore
from audiograph.datasets.folds import random_splits
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import digest, read_text


def read_numbers(path: Path, kind: type, columns: int | None = None, rows: int | None = None) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path} is missing")
    table = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if cells := line.replace(",", " ").split():
            columns = columns or len(cells)
            try:
                table.append([kind(cell) for cell in cells])
            except ValueError:
                wanted = "whole numbers" if kind is int else "numbers"
                raise InputError(f"{path}, line {number}: expected {wanted}, not {line[:40]!r}") from None
            if len(cells) != columns:
                raise InputError(f"{path}, line {number}: expected {columns} values, not {len(cells)}")
            if not all(abs(value) < 1e18 for value in table[-1]):
                raise InputError(f"{path}, line {number}: a value is NaN, infinite or too large")
    if rows is not None and len(table) != rows:
        raise InputError(f"{path} has {len(table)} rows, but the graph indicator calls for {rows}")
    return np.array(table, kind).reshape(len(table), columns or 0)


def one_hot(labels: np.ndarray) -> np.ndarray:
    return labels[:, None] == np.unique(labels)


def read_tu(root: Path, splits: int) -> Corpus:
    """Node features are the attributes, else the one-hot node labels, else the degree."""
    edge_files = sorted(path for path in root.glob("*_A.txt") if not path.name.startswith("."))
    if len(edge_files) != 1:
        raise InputError(f"{root} should hold one NAME_A.txt of a TU data set, and holds {len(edge_files)}")

    def file(part: str) -> Path:
        return edge_files[0].with_name(f"{edge_files[0].name.removesuffix('_A.txt')}_{part}.txt")

    graph_of = read_numbers(file("graph_indicator"), int, 1)[:, 0] - 1
    numbers, sizes = np.unique(graph_of, return_counts=True)
    if not len(numbers) or not np.array_equal(numbers, np.arange(len(numbers))):
        raise InputError(f"{file('graph_indicator')} should number the graphs 1, 2, 3, ... without a gap")
    if sizes.max() > MAX_NODES:
        raise InputError(f"{file('graph_indicator')} has a graph of {sizes.max()} nodes; the limit is {MAX_NODES}")
    labels = read_numbers(file("graph_labels"), int, 1, len(sizes))[:, 0]
    edges = read_numbers(file("A"), int, 2) - 1
    if (outside := edges[(edges < 0) | (edges >= len(graph_of))]).size:
        raise InputError(f"{file('A')} names node {outside[0] + 1}, but nodes run from 1 to {len(graph_of)}")
    if (across := edges[graph_of[edges[:, 0]] != graph_of[edges[:, 1]]] + 1).size:
        raise InputError(f"{file('A')} joins nodes {across[0, 0]} and {across[0, 1]} of different graphs")

    if file("node_attributes").exists():
        x = read_numbers(file("node_attributes"), float, rows=len(graph_of))
    elif file("node_labels").exists():
        x = one_hot(read_numbers(file("node_labels"), int, rows=len(graph_of))[:, 0])
    else:
        x = np.bincount(edges[:, 0], minlength=len(graph_of))[:, None]

    order = np.argsort(graph_of, kind="stable")
    local = np.argsort(order) - (np.cumsum(sizes) - sizes)[graph_of]  # each node's index in its graph
    edges = edges[np.argsort(graph_of[edges[:, 0]], kind="stable")]
    edge_counts = np.bincount(graph_of[edges[:, 0]], minlength=len(sizes))
    store = GraphStore(
        np.split(x[order].astype(np.float32), np.cumsum(sizes)[:-1]),
        np.split(local[edges].T, np.cumsum(edge_counts)[:-1], axis=1),
    )
    names = [str(number + 1) for number in numbers]
    classes, targets = tuple(map(str, np.unique(labels))), one_hot(labels)
    content = [hashlib.sha256(array.tobytes()).hexdigest() for array in (x, edges, labels, graph_of)]
    folds = random_splits(targets, classes, splits)
    return Corpus(names, names, classes, targets, folds, store, numbers, np.ones(len(names), bool), digest(content))
