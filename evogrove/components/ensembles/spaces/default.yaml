# The default space of both searches. Boosters and neighbours are also tried at fractions of
# their size, from the same fit.
processor_rate: 0.2
processors:
  anova: {percent: [10, 25, 50, 75], when: {min_columns: 8}}
  extra_trees: {percent: [3, 10, 25, 50], when: {min_columns: 8, max_columns: 2000}}
  pca: {percent: [25, 60], when: {min_columns: 8, max_columns: 2000}}
classifiers:
  logistic:
    class: sklearn.linear_model.LogisticRegression
    scalers: [standard, squash, minmax]
    share: 0.6
    params: {C: {low: 0.003, high: 3000.0, log: true}}
  lda:
    class: sklearn.discriminant_analysis.LinearDiscriminantAnalysis
    scalers: [standard, squash]
    share: 0.3
    when: {max_columns: 1000}
    params: {solver: lsqr, shrinkage: {low: 0.0001, high: 0.9, log: true}}
  qda:
    class: sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis
    scalers: [standard, squash]
    share: 0.3
    when: {max_columns: 300}
    params: {solver: eigen, shrinkage: {low: 0.001, high: 0.9, log: true}}
  bayes:
    class: sklearn.naive_bayes.GaussianNB
    scalers: [squash, standard]
    share: 0.2
    params: {var_smoothing: {low: 0.001, high: 1.0, log: true}}
  neighbours:
    class: sklearn.neighbors.KNeighborsClassifier
    scalers: [standard, squash, minmax, none]
    share: 0.6
    params: {n_neighbors: 48, weights: [distance, uniform], p: [2, 1]}
  svm:
    class: sklearn.svm.SVC
    scalers: [standard, squash, minmax]
    share: 1.5
    when: {max_columns: 2000}
    params:
      C: {low: 0.3, high: 300.0, log: true}
      relative_gamma: {low: 0.03, high: 10.0, log: true}
  perceptron:
    class: sklearn.neural_network.MLPClassifier
    scalers: [standard, squash]
    share: 0.5
    when: {max_columns: 2000}
    params:
      hidden_layer_sizes: [[64], [128], [64, 64]]
      alpha: {low: 0.0001, high: 3.0, log: true}
      learning_rate_init: {low: 0.002, high: 0.02, log: true}
      updates: [500, 1500]
  extra_trees:
    class: sklearn.ensemble.ExtraTreesClassifier
    share: 0.7
    params:
      n_estimators: 100
      max_features: [sqrt, 0.3, 0.6, 1.0]
      min_samples_leaf: [1, 1, 2, 4, 8]
  forest:
    class: sklearn.ensemble.RandomForestClassifier
    share: 0.4
    params:
      n_estimators: 100
      max_features: [sqrt, log2, 0.3]
      min_samples_leaf: [1, 2, 4, 8]
      criterion: [gini, entropy]
  xgboost:
    class: xgboost.XGBClassifier
    share: 1.5
    params:
      n_estimators: 200
      max_depth: {low: 1, high: 10}
      learning_rate: {low: 0.04, high: 0.3, log: true}
      subsample: {low: 0.5, high: 1.0}
      colsample_bynode: {low: 0.1, high: 1.0, log: true}
      min_child_weight: {low: 0.1, high: 8.0, log: true}
      reg_lambda: {low: 0.1, high: 20.0, log: true}
      max_bin: [64, 256]
  histogram:
    class: sklearn.ensemble.HistGradientBoostingClassifier
    share: 0.7
    when: {min_rows: 2000, max_columns: 2000}
    params:
      max_iter: 500
      early_stopping: true
      learning_rate: {low: 0.05, high: 0.2, log: true}
      max_leaf_nodes: {low: 8, high: 128, log: true}
      min_samples_leaf: {low: 3, high: 60, log: true}
      l2_regularization: {low: 0.01, high: 10.0, log: true}
      max_features: {low: 0.2, high: 1.0}
portfolio:
  - {classifier: logistic, params: {C: 0.3}}
  - {classifier: logistic, scaler: minmax, params: {C: 10.0}, processor: {anova: {percent: 10}}, when: {min_columns: 2001}}
  - {classifier: logistic, scaler: minmax, params: {C: 10.0}, when: {min_columns: 2001}}
  - classifier: xgboost
    params: {max_depth: 4, learning_rate: 0.08, subsample: 0.8, colsample_bynode: 0.4, min_child_weight: 1.0, reg_lambda: 2.0, max_bin: 64}
    when: {max_rows: 1999}
  - classifier: xgboost
    params: {max_depth: 7, learning_rate: 0.12, subsample: 0.9, colsample_bynode: 0.5, min_child_weight: 0.5, reg_lambda: 1.0, max_bin: 256}
    when: {min_rows: 2000}
  - {classifier: svm, params: {C: 3.0, relative_gamma: 0.7}, when: {max_rows: 15000}}
  - {classifier: extra_trees, params: {max_features: 0.3, min_samples_leaf: 1}, when: {max_columns: 100}}
  - {classifier: extra_trees, params: {max_features: sqrt, min_samples_leaf: 1}, when: {min_columns: 101}}
  - {classifier: neighbours, params: {weights: distance, p: 2}}
  - {classifier: lda, scaler: squash, params: {shrinkage: 0.1}}
  - {classifier: bayes, params: {var_smoothing: 0.05}}
  - {classifier: qda, params: {shrinkage: 0.05}}
  - {classifier: logistic, params: {C: 1000.0}, when: {max_columns: 300}}
  - {classifier: histogram, params: {learning_rate: 0.1, max_leaf_nodes: 31, min_samples_leaf: 20, l2_regularization: 1.0, max_features: 0.5}}
  - {classifier: svm, scaler: squash, params: {C: 30.0, relative_gamma: 3.0}, when: {max_rows: 15000, max_columns: 100}}
  - {classifier: neighbours, params: {weights: distance, p: 2}, processor: {extra_trees: {percent: 3}}, when: {min_columns: 200, max_columns: 2000}}
  - {classifier: forest, params: {max_features: sqrt, min_samples_leaf: 2, criterion: gini}, when: {max_cells: 1000000}}
  - {classifier: perceptron, params: {hidden_layer_sizes: [64], alpha: 0.1, learning_rate_init: 0.01, updates: 500}}
  - classifier: xgboost
    params: {max_depth: 2, learning_rate: 0.1, subsample: 0.7, colsample_bynode: 0.7, min_child_weight: 2.0, reg_lambda: 5.0, max_bin: 256}
    when: {max_rows: 1999}
