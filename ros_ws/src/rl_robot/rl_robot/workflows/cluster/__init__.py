"""The pool's workers, on Ray: command (`link`) -> `keeper` -> `relay` -> each `actor`.

Only the relay imports Ray, which takes over its process's signals and output, and ends that
process when the cluster's head is lost.
"""
