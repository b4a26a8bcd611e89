# The default space of both searches for a numeric target. Boosters and neighbours are also tried
# at fractions of their size, from the same fit.
processor_rate: 0.1
processors:
  anova: {percent: [10, 25, 50, 75], when: {min_columns: 8}}
  extra_trees: {percent: [3, 10, 25, 50], when: {min_columns: 8, max_columns: 2000}}
regressors:
  ridge:
    class: sklearn.linear_model.Ridge
    scalers: [standard, squash, minmax]
    share: 0.4
    params: {alpha: {low: 0.01, high: 3000.0, log: true}, target: [plain, log]}
  neighbours:
    class: sklearn.neighbors.KNeighborsRegressor
    scalers: [standard, squash, minmax]
    share: 0.4
    params: {n_neighbors: 48, weights: [distance, uniform], p: [2, 1]}
  svm:
    class: sklearn.svm.SVR
    scalers: [standard, squash, minmax]
    share: 1.5
    when: {max_columns: 2000}
    params:
      C: {low: 0.3, high: 100.0, log: true}
      epsilon: {low: 0.02, high: 0.5, log: true}
      relative_gamma: {low: 0.03, high: 10.0, log: true}
      target: [plain, log]
  perceptron:
    class: sklearn.neural_network.MLPRegressor
    scalers: [standard, squash]
    share: 0.7
    when: {max_columns: 2000}
    params:
      hidden_layer_sizes: [[64], [64, 64], [128, 64]]
      alpha: {low: 0.0001, high: 3.0, log: true}
      learning_rate_init: {low: 0.002, high: 0.02, log: true}
      updates: [500, 1500]
      target: [plain, log]
  extra_trees:
    class: sklearn.ensemble.ExtraTreesRegressor
    share: 0.7
    params:
      n_estimators: 100
      max_features: [0.3, 0.6, 1.0]
      min_samples_leaf: [1, 1, 2, 4, 8]
  forest:
    class: sklearn.ensemble.RandomForestRegressor
    share: 0.3
    params:
      n_estimators: 100
      max_features: [sqrt, 0.3, 0.6]
      min_samples_leaf: [1, 2, 4, 8]
  xgboost:
    class: xgboost.XGBRegressor
    share: 2.0
    params:
      n_estimators: 600
      max_depth: {low: 2, high: 10}
      learning_rate: {low: 0.02, high: 0.2, log: true}
      subsample: {low: 0.5, high: 1.0}
      colsample_bynode: {low: 0.1, high: 1.0, log: true}
      min_child_weight: {low: 0.5, high: 30.0, log: true}
      reg_lambda: {low: 0.1, high: 20.0, log: true}
      max_bin: [64, 256]
      target: [plain, log, poisson]
  histogram:
    class: sklearn.ensemble.HistGradientBoostingRegressor
    share: 0.5
    when: {min_rows: 2000, max_columns: 2000}
    params:
      max_iter: 500
      early_stopping: true
      learning_rate: {low: 0.05, high: 0.2, log: true}
      max_leaf_nodes: {low: 8, high: 128, log: true}
      min_samples_leaf: {low: 3, high: 60, log: true}
      l2_regularization: {low: 0.01, high: 10.0, log: true}
      max_features: {low: 0.2, high: 1.0}
      target: [plain, log, poisson]
portfolio:
  - {regressor: ridge, params: {alpha: 3.0}}
  - regressor: xgboost
    params: {max_depth: 4, learning_rate: 0.05, subsample: 0.7, colsample_bynode: 0.4, min_child_weight: 2.0, reg_lambda: 2.0, max_bin: 64}
    when: {max_rows: 1999}
  - regressor: xgboost
    params: {max_depth: 6, learning_rate: 0.06, subsample: 0.8, colsample_bynode: 0.5, min_child_weight: 3.0, reg_lambda: 1.0, max_bin: 256}
    when: {min_rows: 2000}
  - {regressor: svm, params: {C: 3.0, epsilon: 0.1, relative_gamma: 0.7}, when: {max_rows: 8000}}
  - {regressor: ridge, scaler: squash, params: {alpha: 10.0, target: log}, when: {min_skew: 0.5}}
  - {regressor: perceptron, params: {hidden_layer_sizes: [64, 64], alpha: 0.03, learning_rate_init: 0.005, updates: 1500}}
  - {regressor: extra_trees, params: {max_features: 0.6, min_samples_leaf: 1}}
  - regressor: xgboost
    params: {max_depth: 5, learning_rate: 0.08, subsample: 0.8, colsample_bynode: 0.5, min_child_weight: 2.0, reg_lambda: 1.0, max_bin: 256, target: poisson}
    when: {min_skew: 0.5}
  - {regressor: neighbours, params: {weights: distance, p: 2}}
