"""The engine: cuts a plan into stages, and runs each as a Dask graph.

`driver` runs in the kernel, and `driver.job` is the way in. `tasks` run on the workers. `backends`
carry tasks from one to the other: to the local pool, or to a cluster.
"""
