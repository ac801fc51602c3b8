"""Lazy versions of Zono's functions for Dask arrays. They need the extra ``zono[dask]``.

Each takes the arguments of the plain function, and gives its results to rounding. Other arrays may
stand beside Dask's. Nothing runs before ``compute``, except that `diffuse` reads its tensors.
``device`` is chosen on each worker.
"""

try:
    from zono.dask._batches import decompose, minimize, query
    from zono.dask._fitting import curve_fit
    from zono.dask._tiles import bilateral, diffuse
except ModuleNotFoundError as error:
    error.add_note("zono.dask needs Dask: install Zono with its extra, as zono[dask].")
    raise

__all__ = ["bilateral", "curve_fit", "decompose", "diffuse", "minimize", "query"]
