"""A generator's samples: does it serve every group equally well, and which of them to keep?

`audit` runs the audit, and `verdict` holds its result. `columns` pools the real and generated
samples, and `oracle` gives each its group. `shares`, `divergences`, `copies` and `diagnostics`
measure them.

`selection` keeps some samples and audits them. `choice` sets each group's quota, which `rejection`
fills by the density ratios of the `selector`.
"""
