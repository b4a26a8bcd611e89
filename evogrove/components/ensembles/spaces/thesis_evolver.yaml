# Table 3.1. The portfolio holds the terminals: each classifier at its defaults.
impute: mode
classifiers:
  svm:
    class: sklearn.svm.SVC
    scalers: [standard]
    when: {max_cells: 20000, max_classes: 5}
    params:
      C: [0.01, 0.1, 1.0, 10.0, 100.0]
      kernel: [rbf, linear, poly]
      gamma: [0.01, 0.1, 1.0, 10.0, 100.0]
  logistic:
    class: sklearn.linear_model.LogisticRegression
    scalers: [standard]
    params: {l1_ratio: [0, 1]}
  neighbours:
    class: sklearn.neighbors.KNeighborsClassifier
    params: {n_neighbors: {low: 1, high: 50}}
  bayes:
    class: sklearn.naive_bayes.GaussianNB
  tree:
    class: sklearn.tree.DecisionTreeClassifier
    params: {splitter: [best, random]}
  forest:
    class: sklearn.ensemble.RandomForestClassifier
    params: {n_estimators: {low: 10, high: 100}}
  adaboost:
    class: sklearn.ensemble.AdaBoostClassifier
    params: {n_estimators: {low: 10, high: 100}}
  boosting:
    class: sklearn.ensemble.GradientBoostingClassifier
    params: {n_estimators: {low: 10, high: 100}}
portfolio:
  - {classifier: bayes}
  - {classifier: tree, params: {splitter: best}}
  - {classifier: logistic, params: {l1_ratio: 0}}
  - {classifier: neighbours, params: {n_neighbors: 5}}
  - {classifier: svm, params: {C: 1.0, kernel: rbf, gamma: scale}}
  - {classifier: adaboost, params: {n_estimators: 50}}
  - {classifier: forest, params: {n_estimators: 100}}
  - {classifier: boosting, params: {n_estimators: 100}}
