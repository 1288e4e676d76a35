"""Small data sets: named samples, and seeded generators of synthetic points."""

from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError, suggest_name
from rosenblatt.logic.unit import Unit
from rosenblatt.utils.text import quote_value
from rosenblatt.utils.validation import check_integer_option, check_option

SAMPLE_NAMES = ("iris", "wine", "breast-cancer", "digits", "clouds")

type LabeledPoints = tuple[Floats, NDArray[Any]]


class SampleDataset(NamedTuple):
    X: Floats
    y: NDArray[Any]
    names: list[str]  # of the columns of X
    target: str  # the label's name


def load_sample(name: str) -> SampleDataset:
    """Return the sample data set `name`, one of `SAMPLE_NAMES`. All but `clouds` come with scikit-learn.

    >>> iris = load_sample("iris")
    >>> iris.X.shape, iris.target, str(iris.y[0])
    ((150, 4), 'species', 'setosa')
    """
    if name not in SAMPLE_NAMES:
        hint = suggest_name(name, SAMPLE_NAMES) or f" The samples are {', '.join(SAMPLE_NAMES)}."
        raise DataError(f"There is no sample {quote_value(name)}.{hint}")
    if name == "clouds":
        return SampleDataset(*make_clouds(), ["x1", "x2"], "y")

    from sklearn import datasets

    dataset = getattr(datasets, f"load_{name.replace('-', '_')}")()
    target = {"iris": "species", "breast-cancer": "diagnosis", "digits": "digit"}.get(name, "class")
    return SampleDataset(
        dataset.data, dataset.target_names[dataset.target], list(map(str, dataset.feature_names)), target
    )


def make_clouds(n: int = 10, centers: Any = ((-5, -2), (5, 2)), spread: float = 2, seed: int = 0) -> LabeledPoints:
    """Return two Gaussian clusters of `n` points each, labelled −1 and +1 in the order of `centers`.

    Points are rounded to a hundredth of `spread`, the standard deviation, or finer, so that a run on
    them can be computed by hand.

    >>> X, y = make_clouds()
    >>> X.shape, y[[0, -1]].tolist()
    ((20, 2), [-1, 1])
    """
    center_points = np.asarray(centers, dtype=float)
    check_integer_option("n", n, 1)
    check_option("centers", centers, center_points.ndim == 2 and len(center_points) == 2, "two points")
    check_option("spread", spread, 0 <= spread < np.inf, ">= 0")
    X = np.random.default_rng(seed).normal(center_points.repeat(n, axis=0), spread)
    if spread:
        X = X.round(max(2, 2 - int(np.floor(np.log10(spread)))))
    return X, np.repeat([-1, 1], n)


@overload
def make_separable(
    n: int = ...,
    d: int = ...,
    margin: float = ...,
    noise: float = ...,
    seed: int = ...,
    *,
    balanced: bool = ...,
) -> LabeledPoints: ...
@overload
def make_separable(
    n: int = ...,
    d: int = ...,
    margin: float = ...,
    noise: float = ...,
    seed: int = ...,
    *,
    balanced: bool = ...,
    return_line: Literal[True],
) -> tuple[Floats, NDArray[Any], Unit]: ...
def make_separable(
    n: int = 100,
    d: int = 2,
    margin: float = 0.1,
    noise: float = 0,
    seed: int = 0,
    *,
    balanced: bool = True,
    return_line: bool = False,
) -> tuple[Any, ...]:
    """Return `n` points in the cube [−1, 1]ᵈ, labelled −1 and +1 by a random hyperplane.

    Half the points are on each side of a plane near the centre. With `balanced=False` they are
    uniform, and the plane goes through `d` random points, so a class may be rare or absent.
    No point is nearer to the plane than `margin`. Then the fraction `noise` of the labels is flipped.
    With `return_line`, the plane is returned third, as a Unit whose score is a point's distance from it.

    >>> X, y = make_separable(50, d=3, margin=0.2)
    >>> X.shape, sorted(set(y.tolist()))
    ((50, 3), [-1, 1])
    """
    check_integer_option("n", n, 2)
    check_integer_option("d", d, 1)
    check_option("margin", margin, 0 <= margin < 1, "from 0 to under 1, as the points lie within ±1")
    check_option("noise", noise, 0 <= noise <= 1, "a fraction from 0 to 1")
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=d)
    normal /= np.linalg.norm(normal)
    bias = rng.uniform(-0.25, 0.25) * (1 - margin)
    if not balanced:
        plane_points = rng.uniform(-1, 1, (d, d))
        normal = np.linalg.solve(plane_points, np.full(d, rng.choice([-1, 1])))
        normal /= np.linalg.norm(normal)
        bias = -plane_points[0] @ normal
    X, y = np.empty((n, d)), rng.permutation(np.resize([-1, 1], n))
    pending_rows = np.arange(n)
    while len(pending_rows):
        X[pending_rows] = rng.uniform(-1, 1, size=(len(pending_rows), d))
        distances = X[pending_rows] @ normal + bias
        if not balanced:
            y[pending_rows] = np.where(distances > 0, 1, -1)
        pending_rows = pending_rows[y[pending_rows] * distances <= margin]
    y[rng.choice(n, round(noise * n), replace=False)] *= -1
    return (X, y, Unit(normal, bias)) if return_line else (X, y)


def make_semicircles(
    n: int = 200, radius: float = 10, thickness: float = 5, separation: float = -5, seed: int = 0
) -> LabeledPoints:
    """Return `n` points in two half rings: −1 in the upper one, and +1 in the lower, shifted one.

    `radius` is the inner radius, and `separation` the height of the gap between the rings. A line
    divides them if it is above 0. Below 0, as by default, they hook into each other.

    >>> X, y = make_semicircles(separation=5)
    >>> bool(X[y == -1, 1].min() - X[y == 1, 1].max() >= 5)
    True
    """
    check_integer_option("n", n, 2)
    check_option("radius", radius, radius >= 0, ">= 0")
    check_option("thickness", thickness, thickness >= 0, ">= 0")
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.resize([-1, 1], n))
    # Drawing the square of the distance spreads the points evenly over the ring's area.
    distance = np.sqrt(rng.uniform(radius**2, (radius + thickness) ** 2, n))
    angle = rng.uniform(0, np.pi, n)
    X = np.column_stack([distance * np.cos(angle), -y * distance * np.sin(angle)])
    X[y == 1] += [radius + thickness / 2, -separation]
    return X, y
