"""A new model in one class: regression with Student-t noise, which an outlier cannot drag."""

import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_diabetes

import pgm


class RobustRegression(pgm.Model):
    df: float = 4.0

    dims = {"coef": ("feature",)}  # names the axis in summaries and ArviZ
    effects = {pgm.Slope: "coef"}  # lets pgm.Slope beliefs speak about this site

    def program(self, X, y=None):
        intercept = numpyro.sample("intercept", dist.Normal(0, 500))
        coef = numpyro.sample("coef", dist.Normal(0, 50).expand([X.shape[1]]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(100))
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.StudentT(self.df, intercept + X @ coef, sigma), obs=y)


X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = X[["age", "bmi", "bp"]]

print(pgm.CustomRegressor(RobustRegression(), method="mle", random_state=0).fit(X, y).summary())

beliefs = [pgm.Slope("bmi", 2, 12)]
model = pgm.CustomRegressor(RobustRegression(), beliefs=beliefs, method="mcmc", random_state=0).fit(X, y)
model.describe_priors()
print(model.summary())
print("90% intervals of three patients:", *model.predict_interval(X[:3]))
print(model.to_arviz(X, y).posterior)
pgm.report(model, X, y, path="robust_regression.html")
model.save("robust_regression.npz")
print(pgm.load("robust_regression.npz").predict(X[:3]))
