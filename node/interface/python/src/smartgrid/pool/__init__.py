"""Running functions at other sites. `_smartgrid_worker` is the other end.

The `executor` pickles each call with `calls`, and hands it to the `dispatcher`. That submits a job
for each `batch` of calls. Results are unpickled as far as `trusting` allows.
"""
