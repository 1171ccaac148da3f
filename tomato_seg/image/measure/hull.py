"""How many pixels lie in each segment's convex hull, or on it.

As in scikit-image, the hull goes through the middles of the pixels' faces. Coordinates are doubled, so that these are
integers and every test is exact.
"""

import math

import numpy as np

from tomato_seg.runtime.jit import helper, kernel

_FAR = 1 << 40


@kernel
def _outline(spans: np.ndarray, reach: int, side: int, corners: np.ndarray) -> int:
    """Write the (y, x) corners of the hull's left (-1) or right (1) `side` in one plane, and return their count.

    `reach` is 1 for the hull of the middles of the pixels' sides, and 0 for that of their centres.
    """
    count, run = 0, 0
    while run < len(spans):
        row, far = spans[run, 1], -_FAR
        while run < len(spans) and spans[run, 1] == row:
            far = max(far, spans[run, 3] - 1 if side > 0 else -spans[run, 2])
            run += 1
        for shift in range(-reach, reach + 1):
            y, x = 2 * row + shift, 2 * far + (0 if shift else reach)
            if count and corners[count - 1, 0] == y:
                count -= 1
                x = max(x, side * corners[count, 1])
            while count > 1:
                y0, x0 = corners[count - 2, 0], side * corners[count - 2, 1]
                if (side * corners[count - 1, 1] - x0) * (y - y0) > (x - x0) * (corners[count - 1, 0] - y0):
                    break
                count -= 1
            corners[count, 0], corners[count, 1] = y, side * x
            count += 1
    return count


@kernel
def hull_areas(start: int, stop: int, spans: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Count the pixels in the hull of each label of a plane, given its runs row by row."""
    for label in range(start, stop):
        own = spans[starts[label] : starts[label + 1]]
        if not len(own):
            continue
        corners, area = np.empty((3 * len(own), 2), np.int64), own[-1, 1] - own[0, 1] + 1
        for side in (-1, 1):  # A row has as many pixels as its last column less its first, and one.
            for at in range(_outline(own, np.int64(1), side, corners) - 1):
                y0, x0, y1, x1 = corners[at, 0], side * corners[at, 1], corners[at + 1, 0], side * corners[at + 1, 1]
                for y in range(y0 + y0 % 2, y1, 2):
                    area += (x0 * (y1 - y0) + (x1 - x0) * (y - y0)) // (2 * (y1 - y0))
        out[label] = area


@kernel
def hull_volumes(start: int, stop: int, spans: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Count the voxels in the hull of each label of a volume, given its runs plane by plane and row by row."""
    for label in range(start, stop):
        own = spans[starts[label] : starts[label + 1]]
        if len(own):
            points = _candidates(own)
            faces, planes, count = _hull(points)
            out[label] = _voxels_inside(own, points, faces, planes, count)


@kernel
def _candidates(spans: np.ndarray) -> np.ndarray:
    """Return a tetrahedron inside the first voxel, and then the corners of each plane's own hull."""
    points, corners = np.empty((10 * len(spans) + 4, 3), np.int64), np.empty((3 * len(spans), 2), np.int64)
    for at, step in enumerate(((0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 0, -1))):
        for axis in range(3):
            points[at, axis] = 2 * spans[0, axis] + step[axis]
    count, first = 4, 0
    for stop in range(1, len(spans) + 1):
        if stop < len(spans) and spans[stop, 0] == spans[first, 0]:
            continue
        for side in (-1, 1):
            for reach in range(2):
                for at in range(_outline(spans[first:stop], reach, side, corners)):
                    for shift in range(reach - 1, 2, 2):  # Centres lie under the top and bottom faces.
                        points[count, 0] = 2 * spans[first, 0] + shift
                        points[count, 1], points[count, 2] = corners[at, 0], corners[at, 1]
                        count += 1
        first = stop
    return points[:count]


@helper
def _set_face(points: np.ndarray, faces: np.ndarray, planes: np.ndarray, face: int, a: int, b: int, c: int) -> None:
    """A point is beyond the face if its product with the first three rows of `planes` is more than the fourth."""
    uz, uy, ux = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
    vz, vy, vx = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
    nz, ny, nx = uy * vx - ux * vy, ux * vz - uz * vx, uz * vy - uy * vz
    faces[face, 0], faces[face, 1], faces[face, 2] = a, b, c
    planes[0, face], planes[1, face], planes[2, face] = nz, ny, nx
    planes[3, face] = nz * points[a, 0] + ny * points[a, 1] + nx * points[a, 2]


@kernel
def _hull(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the hull's triangles, their planes and their count. Each point replaces the triangles that it sees."""
    most = 2 * len(points)
    faces, planes = np.empty((most, 3), np.int64), np.empty((4, most))  # Floats are exact here, and vectorise.
    seen, edges, beyond = np.empty(most, np.int64), np.empty((3 * most, 2), np.int64), np.empty(most, np.bool_)
    for face, (a, b, c) in enumerate(((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))):
        _set_face(points, faces, planes, face, a, b, c)
    count, nz, ny, nx, level = 4, planes[0], planes[1], planes[2], planes[3]
    stride = int(0.618 * len(points))  # In a scattered order, few triangles are made only to be replaced.
    while math.gcd(stride, len(points)) > 1:
        stride += 1
    for turn in range(len(points)):
        point = turn * stride % len(points)
        z, y, x = float(points[point, 0]), float(points[point, 1]), float(points[point, 2])
        is_outside = False
        for face in range(count):
            beyond[face] = nz[face] * z + ny[face] * y + nx[face] * x > level[face]
            is_outside |= beyond[face]
        if not is_outside:
            continue
        lost = rim = 0
        for face in range(count):
            if beyond[face]:
                seen[lost] = face
                lost += 1
        for face in seen[:lost]:  # An edge between two lost triangles comes twice, and cancels. The rim is left.
            for corner in range(3):
                a, b, twin = faces[face, corner], faces[face, (corner + 1) % 3], 0
                while twin < rim and (edges[twin, 0] != b or edges[twin, 1] != a):
                    twin += 1
                if twin < rim:
                    rim -= 1
                    edges[twin, 0], edges[twin, 1] = edges[rim, 0], edges[rim, 1]
                else:
                    edges[rim, 0], edges[rim, 1] = a, b
                    rim += 1
        for at in range(lost - 1, -1, -1):
            count -= 1
            _set_face(points, faces, planes, seen[at], faces[count, 0], faces[count, 1], faces[count, 2])
        for edge in range(rim):
            _set_face(points, faces, planes, count, edges[edge, 0], edges[edge, 1], point)
            count += 1
    return faces, planes, count


@kernel
def _voxels_inside(spans: np.ndarray, points: np.ndarray, faces: np.ndarray, planes: np.ndarray, count: int) -> int:
    """Narrow each row's first and last column by the triangles that cross its plane."""
    top, bottom = spans[0, 1], spans[0, 1]
    for run in range(len(spans)):
        top, bottom = min(top, spans[run, 1]), max(bottom, spans[run, 1])
    front, rows = spans[0, 0], bottom - top + 1
    limits = np.full((2, spans[-1, 0] - front + 1, rows), float(_FAR))  # Minus the first column, and the last.
    for face in range(count):
        a, b, c = points[faces[face, 0], 0], points[faces[face, 1], 0], points[faces[face, 2], 0]
        nz, ny, nx, level = planes[0, face], planes[1, face], planes[2, face], planes[3, face]
        for z in range((min(a, b, c) + 1) // 2, max(a, b, c) // 2 + 1):
            limit = limits[int(nx > 0), z - front]
            for row in range(rows):
                room = level - 2 * (nz * z + ny * (top + row))
                limit[row] = min(limit[row], room / (2 * abs(nx)) if nx else _FAR if room >= 0 else -2.0 * _FAR)
    total = 0.0
    for plane in range(limits.shape[1]):
        for row in range(rows):
            total += max(np.floor(limits[0, plane, row]) + np.floor(limits[1, plane, row]) + 1, 0)
    return int(total)
