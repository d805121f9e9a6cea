"""The audit of a generator's samples: does it serve every group equally well?

`audit` runs it, and `verdict` holds its result. `columns` pools the real and generated samples,
and `oracle` gives each its group. `shares`, `divergences` and `diagnostics` measure them.
"""
