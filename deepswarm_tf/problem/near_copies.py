"""Images that are nearly the same: frames of a burst, and copies that were saved again, moved, scaled or brightened.

No distance by itself tells them: two handwritten ones are closer than two frames of a street. So an image's copies
are the neighbours that are far closer to it than the next few are.
"""

from collections.abc import Iterator

import numpy as np

from deepswarm_tf.sources.rows import Rows

_SIDE, _DIMENSIONS = 6, 32  # of a thumbnail, and of what is kept of it
_SAMPLED = 400
# (down, across, zoom, blur), as shares of the image and of a thumbnail's pixel: what a copy may differ by.
_CHANGES = (
    (0.05, 0, 1, 0.5),
    (0, 0.05, 1, 0.5),
    (-0.05, -0.05, 1, 0.5),
    (0, 0, 1.1, 0.5),
    (0, 0, 0.9, 0.5),
    (0, 0, 1, 0.7),
)
_NEXT_FEW, _LONGEST_BURST = 9, 50
# Ratios of squared distances, chosen on training photos of road signs (bursts), flowers, satellite tiles and digits.
_COPY, _ALIKE, _SAME_SCENE = 0.1, 0.25, 0.7
# Where these shares of the images have a copy, and have only one that is alike, they were taken in bursts.
_WITH_COPY, _WITH_ALIKE, _FEWEST_COPIES = 0.03, 0.06, 20
_MOST_OF_A_CLASS, _SCENES_IN_A_CLASS = 0.75, 4
_PAIRS, _SMALLEST_CELL, _ROUNDS = 8_000_000, 128, 3

Links = tuple[np.ndarray, np.ndarray, np.ndarray]  # two images and their distance


def near_copies(images: Rows, classes: np.ndarray) -> np.ndarray:
    """A number for each image, which its near copies share. For regression, give all images one class."""
    alone = np.arange(len(images))
    if min(images.shape[:2]) < 2 * _SIDE or (points := _descriptors(images)) is None:
        return alone
    class_sizes = np.bincount(classes)[classes]

    def copies_within(ratio: float) -> np.ndarray:
        groups = _joined(alone, list(_links(points, alone, ratio)), np.full(len(images), len(images)))
        # A group that fills its class is what that class looks like, and could never be validated on.
        fills = _sizes(groups) > np.maximum(_MOST_OF_A_CLASS * class_sizes, 2)
        return np.unique(np.where(fills, -1 - alone, groups), return_inverse=True)[1]

    groups = copies_within(_COPY)
    has_copy = _sizes(groups) > 1
    if has_copy.sum() < max(_FEWEST_COPIES, _WITH_COPY * len(images)):
        return groups
    if ((_sizes(copies_within(_ALIKE)) > 1) & ~has_copy).mean() < _WITH_ALIKE:
        return groups
    # Frames that lie further apart are still likelier than not to be nearest to each other within their class.
    order = classes.argsort(kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
    links = [link for each in members for link in _links(points, each, _SAME_SCENE, nearest_only=True)]
    return _joined(groups, links, np.minimum(class_sizes / _SCENES_IN_A_CLASS, _LONGEST_BURST))


def _sizes(groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups)[groups]


def _pooling(size: int, shift: float, zoom: float, blur: float) -> np.ndarray:
    centres = (((np.arange(_SIDE) + 0.5) / _SIDE - 0.5) * zoom + 0.5 + shift) * size
    weights = np.exp(-0.5 * ((np.arange(size) + 0.5 - centres[:, None]) / (blur * zoom * size / _SIDE)) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _thumbnails(
    batch: np.ndarray, down: float = 0, across: float = 0, zoom: float = 1, blur: float = 0.5
) -> np.ndarray:
    """Logarithms less their mean, which exposure does not change."""
    count, height, width, channels = batch.shape
    strips = _pooling(height, down, zoom, blur) @ batch.reshape(count, height, -1).astype(np.float32, copy=False)
    sideways = np.kron(_pooling(width, across, zoom, blur).T, np.eye(channels, dtype=np.float32))
    small = (strips.reshape(count * _SIDE, -1) @ sideways).reshape(count, -1)
    small -= np.minimum(small.min(axis=1, keepdims=True), 0)
    logs = np.log(small + 0.1 * small.mean(axis=1, keepdims=True) + 1e-20)
    return logs - logs.mean(axis=1, keepdims=True)


def _descriptors(images: Rows) -> np.ndarray | None:
    """Unit vectors along the directions in which images differ most, compared with what small changes do to one.

    None if some pixels are not finite, which is reported later.
    """
    step = max(1, min(images.shape[:2]) // (8 * _SIDE))
    pixels = (slice(None), slice(step // 2, None, step), slice(step // 2, None, step), slice(3))
    with np.errstate(all="ignore"):
        thumbnails = np.concatenate([_thumbnails(chunk[pixels]) for chunk in images.chunks()])
    if not np.isfinite(thumbnails).all():
        return None
    sampled = np.arange(0, len(images), -(-len(images) // _SAMPLED))
    sample = np.concatenate([chunk[pixels].astype(np.float32) for chunk in images.select(sampled).chunks()])
    changes = np.concatenate([_thumbnails(sample, *change) - thumbnails[sampled] for change in _CHANGES])
    variances, axes = np.linalg.eigh((changes.T @ changes).astype(np.float64) / len(changes))
    thumbnails -= thumbnails.mean(axis=0)
    whitening = axes / np.sqrt(variances + 0.03 * variances.mean() + 1e-9)
    variances, axes = np.linalg.eigh(whitening.T @ (thumbnails.T @ thumbnails) @ whitening)
    # Half whitened: in full, noise would count as much as the scene does, and without, a few directions would decide.
    projection = (
        whitening @ axes[:, -_DIMENSIONS:] / np.maximum(variances[-_DIMENSIONS:], 1e-4 * variances[-1] + 1e-9) ** 0.25
    )
    points = thumbnails @ projection.astype(np.float32)
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-20)


def _cells(points: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of points that lie close together, so that not all pairs need be compared. Several rounds overlap."""
    size = max(_SMALLEST_CELL, _PAIRS // len(points))
    if len(points) <= size:
        yield np.arange(len(points))
        return
    rng = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        pending = [np.arange(len(points))]
        while pending:
            cell = pending.pop()
            if len(cell) <= 2 * size:
                yield cell
                continue
            anchors = points[rng.choice(cell, min(len(cell) // size + 1, 64), replace=False)]
            nearest = (points[cell] @ anchors.T).argmax(axis=1)
            parts = np.split(cell[nearest.argsort(kind="stable")], np.bincount(nearest).cumsum()[:-1])
            pending += parts if max(map(len, parts)) < 0.95 * len(cell) else np.array_split(cell, 2)


def _links(points: np.ndarray, members: np.ndarray, ratio: float, nearest_only: bool = False) -> Iterator[Links]:
    for cell in (members[each] for each in _cells(points[members]) if len(each) > _NEXT_FEW + 1):
        distances = points[cell] @ -points[cell].T
        distances += 1
        np.fill_diagonal(distances, np.inf)
        nearest = np.sort(distances, axis=1)[:, : min(_LONGEST_BURST + _NEXT_FEW, len(cell) - 1)]
        near, next_few = nearest[:, :-_NEXT_FEW], nearest[:, _NEXT_FEW:]
        radii = np.where(near + 1e-4 < ratio * next_few, near, -1)[:, : 1 if nearest_only else None].max(axis=1)
        some = np.flatnonzero(radii > -1)
        within = distances[some] <= radii[some, None]
        first, second = np.nonzero(within if nearest_only else within & (distances[some] <= radii + 1e-5))
        yield cell[some[first]], cell[second], distances[some[first], second]


def _joined(groups: np.ndarray, links: list[Links], limits: np.ndarray) -> np.ndarray:
    """Joins `groups` along the links, shortest first, unless the result would exceed either image's limit."""
    if not links:
        return groups
    first, second, distances = map(np.concatenate, zip(*links, strict=True))
    parents, sizes, numbers = list(range(groups.max() + 1)), np.bincount(groups).tolist(), groups.tolist()

    def root(group: int) -> int:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    order = distances.argsort(kind="stable")
    for one, other in zip(first[order].tolist(), second[order].tolist(), strict=True):
        a, b = root(numbers[one]), root(numbers[other])
        if a != b and sizes[a] + sizes[b] <= min(limits[one], limits[other]):
            parents[b] = a
            sizes[a] += sizes[b]
    return np.unique([root(group) for group in numbers], return_inverse=True)[1]
