NAMES: list[str] = [
    "AdaBoostClassifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "LinearRegression",
    "MLPClassifier",
    "PoissonRegression",
    "SupportVectorClassifier",
]
