# What the default portfolios are chosen from, in the form of a portfolio's entries.
both:
  lightgbm: {classifier: lightgbm, params: {learning_rate: 0.1, num_leaves: 24, min_child_samples: 10, colsample_bytree: 0.6, subsample: 0.9, reg_lambda: 1.0, max_bin: 255, extra_trees: false}}
  lightgbm-small: {classifier: lightgbm, params: {learning_rate: 0.06, num_leaves: 6, min_child_samples: 5, colsample_bytree: 0.5, subsample: 0.7, reg_lambda: 3.0, max_bin: 63, extra_trees: false}}
  lightgbm-careful: {classifier: lightgbm, params: {learning_rate: 0.03, num_leaves: 12, min_child_samples: 30, colsample_bytree: 0.3, subsample: 0.6, reg_lambda: 10.0, max_bin: 63, extra_trees: false}}
  lightgbm-random: {classifier: lightgbm, params: {learning_rate: 0.1, num_leaves: 24, min_child_samples: 5, colsample_bytree: 0.7, subsample: 1.0, reg_lambda: 1.0, max_bin: 63, extra_trees: true}}
  lightgbm-native: {classifier: native_lightgbm, params: {learning_rate: 0.06, num_leaves: 32, min_child_samples: 10, colsample_bytree: 0.4, subsample: 0.9, reg_lambda: 3.0, max_bin: 255, extra_trees: false}}
  xgboost: {classifier: xgboost, params: {max_depth: 5, learning_rate: 0.1, subsample: 0.8, colsample_bynode: 0.4, min_child_weight: 1.0, reg_lambda: 2.0, max_bin: 64}}
  catboost: {classifier: catboost, params: {learning_rate: 0.12, depth: 6, l2_leaf_reg: 3.0, rsm: 0.5, border_count: 64}}
  catboost-small: {classifier: catboost, params: {learning_rate: 0.06, depth: 4, l2_leaf_reg: 5.0, rsm: 0.3, border_count: 64}}
  catboost-native: {classifier: native_catboost, params: {learning_rate: 0.15, depth: 6, l2_leaf_reg: 3.0, rsm: 0.5, border_count: 64}}
  network: {classifier: network, params: {width: 64, depth: 3, ramps: 0, learning_rate: 0.015, weight_decay: 0.03, dropout: 0.0}}
  network-ramps: {classifier: network, params: {width: 64, depth: 3, ramps: 4, learning_rate: 0.015, weight_decay: 0.1, dropout: 0.15}}
  network-fine: {classifier: network, params: {width: 64, depth: 2, ramps: 16, learning_rate: 0.01, weight_decay: 0.05, dropout: 0.0}}
  network-careful: {classifier: network, params: {width: 64, depth: 2, ramps: 0, learning_rate: 0.007, weight_decay: 0.5, dropout: 0.3}}
  kernel: {classifier: kernel, params: {smooth: true, centres: 1000}, scaler: standard}
  kernel-rough: {classifier: kernel, params: {smooth: false, centres: 1000}}
  extra-trees: {classifier: extra_trees, params: {n_estimators: 50, max_features: 0.3, min_samples_leaf: 2}}
regression:
  ridge: {classifier: ridge, params: {alpha: 3.0}}
  ridge-log: {classifier: ridge, params: {alpha: 10.0, target: log}, scaler: squash, when: {min_skew: 0.5}}
  lightgbm-poisson: {classifier: lightgbm, params: {learning_rate: 0.15, num_leaves: 16, min_child_samples: 5, colsample_bytree: 0.6, subsample: 0.9, reg_lambda: 1.0, max_bin: 255, extra_trees: false, target: poisson}, when: {min_skew: 0.5}}
  catboost-log: {classifier: catboost, params: {learning_rate: 0.1, depth: 5, l2_leaf_reg: 3.0, rsm: 0.4, border_count: 64, target: log}, when: {min_skew: 0.5}}
  kernel-log: {classifier: kernel, params: {smooth: true, centres: 1000, target: log}, when: {min_skew: 0.5}}
  network-log: {classifier: network, params: {width: 64, depth: 3, ramps: 4, learning_rate: 0.015, weight_decay: 0.05, dropout: 0.0, target: log}, when: {min_skew: 0.5}}
classification:
  logistic: {classifier: logistic, params: {C: 0.3}}
  logistic-careful: {classifier: logistic, params: {C: 0.02}, scaler: squash}
  lda: {classifier: lda, params: {shrinkage: 0.1}, scaler: squash}
  qda: {classifier: qda, params: {shrinkage: 0.05}}
  bayes: {classifier: bayes, params: {var_smoothing: 0.05}}
