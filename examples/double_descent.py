"""More features first hurt and then help the fit of least norm. A prior removes the hurt."""

from sklearn.datasets import load_digits

import pgm

table = pgm.double_descent(*load_digits(return_X_y=True), random_state=0)
print(table.pivot(index="size", columns="model", values="error").round(3))
pgm.plot_double_descent(table, "double_descent.png")
