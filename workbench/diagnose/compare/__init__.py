"""Whether the engine's answer equals one machine's, and if not, where and why.

`trial` runs the chain both ways, and `sameness` grades the difference. `agreement` finds the first
step that differs. `causes` asks `laws` and `purity` which law that step breaks, and `shrinking`
cuts the counterexample down. `inquiry` directs all this, and tests whether an agreement was luck.
`against` and `expected` do the same for a result that the user gives. In this process, the user's
functions run only as the copies that `isolation` makes.
"""
