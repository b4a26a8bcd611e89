# The default space of both searches for classes. Boosters and networks stop early, and are also
# tried at fractions of their size, from the same fit. No member stores training rows. QDA and naive
# Bayes store each class's mean, which would give away the rows of a tiny class.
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
    when: {max_columns: 300, min_class_rows: 5}
    params: {solver: eigen, shrinkage: {low: 0.001, high: 0.9, log: true}}
  bayes:
    class: sklearn.naive_bayes.GaussianNB
    scalers: [squash, standard]
    share: 0.2
    when: {min_class_rows: 5}
    params: {var_smoothing: {low: 0.001, high: 1.0, log: true}}
  extra_trees:
    class: sklearn.ensemble.ExtraTreesClassifier
    share: 0.7
    when: {max_cells: 400000}
    params:
      n_estimators: 100
      max_features: [sqrt, 0.3, 0.6, 1.0]
      min_samples_leaf: [1, 1, 2, 4, 8]
  forest:
    class: sklearn.ensemble.RandomForestClassifier
    share: 0.4
    when: {max_cells: 400000}
    params:
      n_estimators: 100
      max_features: [sqrt, log2, 0.3]
      min_samples_leaf: [1, 2, 4, 8]
      criterion: [gini, entropy]
  xgboost:
    class: xgboost.XGBClassifier
    optional: true
    share: 0.7
    params:
      n_estimators: 2048
      max_depth: {low: 1, high: 10}
      learning_rate: {low: 0.04, high: 0.3, log: true}
      subsample: {low: 0.5, high: 1.0}
      colsample_bynode: {low: 0.1, high: 1.0, log: true}
      min_child_weight: {low: 0.1, high: 8.0, log: true}
      reg_lambda: {low: 0.1, high: 20.0, log: true}
      max_bin: [64, 256]
  lightgbm:
    class: lightgbm.LGBMClassifier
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
  native_lightgbm:
    class: lightgbm.LGBMClassifier
    optional: true
    share: 0.5
    params: {<<: *lightgbm, native: true, min_data_per_group: 10, cat_smooth: 20}
  catboost:
    class: catboost.CatBoostClassifier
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
      leaf_estimation_iterations: 1
  native_catboost:
    class: catboost.CatBoostClassifier
    optional: true
    share: 0.5
    when: {min_categories: 13, max_columns: 2000}
    params: {<<: *catboost, native: true, one_hot_max_size: 12, max_ctr_complexity: 2}
  network:
    class: evogrove.NetworkClassifier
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
  kernel:
    class: evogrove.KernelClassifier
    scalers: [squash, standard]
    share: 0.5
    when: {max_columns: 1000}
    params:
      smooth: [true, false]
      centres: [1000, 2000]
# In the order that benchmarks/portfolio.py learns, as far as an entry pays on two sets or more.
# The entry for many classes takes the time that search/planning.py saves on boosters.
portfolio:
  - {classifier: logistic, params: {C: 0.3}}
  - {classifier: lightgbm, params: {learning_rate: 0.1, num_leaves: 24, min_child_samples: 10, colsample_bytree: 0.6, subsample: 0.9, reg_lambda: 1.0, max_bin: 255, extra_trees: false}}
  - {classifier: lightgbm, params: {learning_rate: 0.1, num_leaves: 24, min_child_samples: 5, colsample_bytree: 0.7, subsample: 1.0, reg_lambda: 1.0, max_bin: 63, extra_trees: true}}
  - {classifier: network, params: {width: 64, depth: 3, ramps: 0, learning_rate: 0.015, weight_decay: 0.03, dropout: 0.0}}
  - {classifier: bayes, params: {var_smoothing: 0.05}}
  - {classifier: lda, params: {shrinkage: 0.1}, scaler: squash}
  - {classifier: qda, params: {shrinkage: 0.05}}
  - {classifier: network, params: {width: 128, depth: 3, ramps: 0, learning_rate: 0.01, weight_decay: 0.1, dropout: 0.0}, when: {min_classes: 10}}
  - {classifier: network, params: {width: 64, depth: 2, ramps: 0, learning_rate: 0.007, weight_decay: 0.5, dropout: 0.3}}
  - {classifier: native_catboost, params: {learning_rate: 0.15, depth: 6, l2_leaf_reg: 3.0, rsm: 0.5, border_count: 64}}
  - {classifier: kernel, params: {smooth: false, centres: 1000}}
  - {classifier: network, params: {width: 64, depth: 2, ramps: 16, learning_rate: 0.01, weight_decay: 0.05, dropout: 0.0}}
  - {classifier: native_lightgbm, params: {learning_rate: 0.06, num_leaves: 32, min_child_samples: 10, colsample_bytree: 0.4, subsample: 0.9, reg_lambda: 3.0, max_bin: 255, extra_trees: false}}
  - {classifier: kernel, params: {smooth: true, centres: 1000}, scaler: standard}
  - {classifier: xgboost, params: {max_depth: 5, learning_rate: 0.1, subsample: 0.8, colsample_bynode: 0.4, min_child_weight: 1.0, reg_lambda: 2.0, max_bin: 64}}
  - {classifier: network, params: {width: 64, depth: 3, ramps: 4, learning_rate: 0.015, weight_decay: 0.1, dropout: 0.15}}
  - {classifier: catboost, params: {learning_rate: 0.12, depth: 6, l2_leaf_reg: 3.0, rsm: 0.5, border_count: 64}}
