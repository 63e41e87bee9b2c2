"""Classes that stand in for those of the same names in ``scipy.spatial``. Only sparse results need SciPy.

>>> from nearjoin.spatial import KDTree
>>> KDTree([[0, 0], [3, 4], [9, 9]]).query([[3, 3]], k=2, p=1)
(array([[1., 6.]]), array([[1, 0]]))
"""

from nearjoin.spatial._tree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
