"""Estimators that stand in for scikit-learn's of the same names. They need the ``sklearn`` extra.

>>> from nearjoin.sklearn import DBSCAN, NearestNeighbors
>>> NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).kneighbors([[4]])
(array([[1.]]), array([[2]]))
>>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5]]).tolist()
[0, 0, -1]
"""

try:
    from nearjoin.sklearn._dbscan import DBSCAN
    from nearjoin.sklearn._hdbscan import HDBSCAN
    from nearjoin.sklearn._neighbors import (
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsTransformer,
    )
except ImportError as error:
    raise ImportError(
        f"nearjoin.sklearn needs scikit-learn 1.6 or later, which the extra 'sklearn' installs: {error}"
    ) from error

__all__ = ["DBSCAN", "HDBSCAN", "KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]
