# The default space of both searches for a numeric target. It is read as default.yaml is.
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
  extra_trees:
    class: sklearn.ensemble.ExtraTreesRegressor
    share: 0.7
    when: {max_cells: 400000}
    params:
      n_estimators: 100
      max_features: [0.3, 0.6, 1.0]
      min_samples_leaf: [1, 1, 2, 4, 8]
  forest:
    class: sklearn.ensemble.RandomForestRegressor
    share: 0.3
    when: {max_cells: 400000}
    params:
      n_estimators: 100
      max_features: [sqrt, 0.3, 0.6]
      min_samples_leaf: [1, 2, 4, 8]
  xgboost:
    class: xgboost.XGBRegressor
    optional: true
    share: 0.7
    params:
      n_estimators: 2048
      max_depth: {low: 2, high: 10}
      learning_rate: {low: 0.02, high: 0.2, log: true}
      subsample: {low: 0.5, high: 1.0}
      colsample_bynode: {low: 0.1, high: 1.0, log: true}
      min_child_weight: {low: 0.5, high: 30.0, log: true}
      reg_lambda: {low: 0.1, high: 20.0, log: true}
      max_bin: [64, 256]
      target: [plain, log, poisson]
  lightgbm:
    class: lightgbm.LGBMRegressor
    optional: true
    share: 1.5
    params: &lightgbm
      n_estimators: 2048
      learning_rate: {low: 0.02, high: 0.2, log: true}
      num_leaves: {low: 4, high: 128, log: true}
      min_child_samples: {low: 2, high: 60, log: true}
      colsample_bytree: {low: 0.2, high: 1.0}
      subsample: {low: 0.5, high: 1.0}
      reg_lambda: {low: 0.1, high: 30.0, log: true}
      max_bin: [63, 255]
      extra_trees: [false, true]
      target: [plain, log, poisson]
  native_lightgbm:
    class: lightgbm.LGBMRegressor
    optional: true
    share: 0.5
    params: {<<: *lightgbm, native: true, min_data_per_group: 10, cat_smooth: 20}
  catboost:
    class: catboost.CatBoostRegressor
    optional: true
    share: 1.5
    when: {max_columns: 2000}
    params: &catboost
      iterations: 2048
      learning_rate: {low: 0.02, high: 0.25, log: true}
      depth: {low: 3, high: 8}
      l2_leaf_reg: {low: 1.0, high: 30.0, log: true}
      rsm: {low: 0.15, high: 1.0}
      border_count: [64, 128]
      target: [plain, log]
  native_catboost:
    class: catboost.CatBoostRegressor
    optional: true
    share: 0.5
    when: {min_categories: 13, max_columns: 2000}
    params: {<<: *catboost, native: true, one_hot_max_size: 12, max_ctr_complexity: 2}
  network:
    class: evogrove.NetworkRegressor
    scalers: [squash, standard]
    share: 1.5
    when: {max_columns: 2000}
    params:
      updates: 10240
      width: [64, 128]
      depth: [2, 3]
      ramps: [0, 4, 16]
      learning_rate: {low: 0.003, high: 0.03, log: true}
      weight_decay: {low: 0.003, high: 1.0, log: true}
      dropout: [0.0, 0.15, 0.3]
      target: [plain, log]
  kernel:
    class: evogrove.KernelRegressor
    scalers: [squash, standard]
    share: 0.5
    when: {max_columns: 1000}
    params:
      smooth: [true, false]
      centres: [1000, 2000]
      target: [plain, log]
# In the order that benchmarks/portfolio.py learns, as far as an entry pays on two sets or more.
portfolio:
  - {regressor: ridge, params: {alpha: 3.0}}
  - {regressor: lightgbm, params: {learning_rate: 0.1, num_leaves: 24, min_child_samples: 10, colsample_bytree: 0.6, subsample: 0.9, reg_lambda: 1.0, max_bin: 255, extra_trees: false}}
  - {regressor: network, params: {width: 64, depth: 2, ramps: 16, learning_rate: 0.01, weight_decay: 0.05, dropout: 0.0}}
  - {regressor: kernel, params: {smooth: true, centres: 1000, target: log}, when: {min_skew: 0.5}}
  - {regressor: kernel, params: {smooth: true, centres: 1000}, scaler: standard}
  - {regressor: lightgbm, params: {learning_rate: 0.15, num_leaves: 16, min_child_samples: 5, colsample_bytree: 0.6, subsample: 0.9, reg_lambda: 1.0, max_bin: 255, extra_trees: false, target: poisson}, when: {min_skew: 0.5}}
  - {regressor: lightgbm, params: {learning_rate: 0.1, num_leaves: 24, min_child_samples: 5, colsample_bytree: 0.7, subsample: 1.0, reg_lambda: 1.0, max_bin: 63, extra_trees: true}}
  - {regressor: network, params: {width: 64, depth: 3, ramps: 0, learning_rate: 0.015, weight_decay: 0.03, dropout: 0.0}}
  - {regressor: lightgbm, params: {learning_rate: 0.06, num_leaves: 6, min_child_samples: 5, colsample_bytree: 0.5, subsample: 0.7, reg_lambda: 3.0, max_bin: 63, extra_trees: false}}
  - {regressor: network, params: {width: 64, depth: 3, ramps: 4, learning_rate: 0.015, weight_decay: 0.05, dropout: 0.0, target: log}, when: {min_skew: 0.5}}
  - {regressor: xgboost, params: {max_depth: 5, learning_rate: 0.1, subsample: 0.8, colsample_bynode: 0.4, min_child_weight: 1.0, reg_lambda: 2.0, max_bin: 64}}
  - {regressor: kernel, params: {smooth: false, centres: 1000}}
  - {regressor: catboost, params: {learning_rate: 0.12, depth: 6, l2_leaf_reg: 3.0, rsm: 0.5, border_count: 64}}
