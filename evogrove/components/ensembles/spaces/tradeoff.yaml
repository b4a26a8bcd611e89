# The algorithms of `tradeoff`. Each one's box type follows from its class. Those that store training
# rows, which are nearest neighbours and the SVM, are tried only under the paper's preset.
processor_rate: 0.35
processors:
  anova: {count: [3, 6, 12, 25, 60, 200], when: {min_columns: 4}}
  extra_trees: {count: [6, 12, 20], when: {min_columns: 13, max_columns: 2000}}
classifiers:
  CART:
    class: sklearn.tree.DecisionTreeClassifier
    params:
      max_leaf_nodes: {low: 2, high: 256, log: true}
      min_samples_leaf: {low: 1, high: 60, log: true}
      criterion: [gini, entropy]
  evolved tree:
    class: evogrove.components.tradeoff.evolved_tree.EvolvedTree
    when: {max_columns: 2000}
    params:
      max_size: {low: 2, high: 24, log: true}
      constructed: [true, false]
  rule list:
    class: evogrove.components.tradeoff.rule_list.RuleList
    params:
      bins: {low: 4, high: 24, log: true}
      min_precision: {low: 0.3, high: 0.8}
      max_size: {low: 4, high: 150, log: true}
  decision table:
    class: evogrove.components.tradeoff.decision_table.DecisionTable
    params:
      bins: {low: 2, high: 8}
      max_size: {low: 4, high: 1000, log: true}
  naive Bayes:
    class: evogrove.components.tradeoff.bayes_network.BayesNetwork
    params:
      augmented: false
      bins: &bins {low: 2, high: 24, log: true}
      smoothing: &smoothing {low: 0.1, high: 10.0, log: true}
  tree-augmented Bayes:
    class: evogrove.components.tradeoff.bayes_network.BayesNetwork
    params: {augmented: true, bins: *bins, smoothing: *smoothing}
  nearest neighbours:
    class: sklearn.neighbors.KNeighborsClassifier
    scalers: [standard, minmax]
    params:
      n_neighbors: {low: 3, high: 60, log: true}
      weights: [distance, uniform]
  logistic regression:
    class: sklearn.linear_model.LogisticRegression
    scalers: [standard, minmax]
    params:
      C: {low: 0.003, high: 300.0, log: true}
      l1_ratio: [0, 1]
  logistic model tree:
    class: evogrove.components.tradeoff.model_tree.LogisticModelTree
    scalers: [standard, minmax]
    params:
      leaves: {low: 2, high: 8}
      C: {low: 0.01, high: 100.0, log: true}
      borrowing: {low: 0.003, high: 0.3, log: true}
  random forest:
    class: sklearn.ensemble.RandomForestClassifier
    params: &forest
      n_estimators: 100
      max_features: [sqrt, 0.3]
      min_samples_leaf: {low: 1, high: 16, log: true}
  extra trees:
    class: sklearn.ensemble.ExtraTreesClassifier
    params: *forest
  bagging:
    class: sklearn.ensemble.BaggingClassifier
    params:
      bootstrap: true
      n_estimators: 30
      max_samples: {low: 0.2, high: 1.0}
  random subspace:
    class: sklearn.ensemble.BaggingClassifier
    params:
      bootstrap: false
      n_estimators: 30
      max_features: {low: 0.2, high: 0.8}
  AdaBoost:
    class: sklearn.ensemble.AdaBoostClassifier
    params:
      n_estimators: {low: 20, high: 150, log: true}
      learning_rate: {low: 0.1, high: 1.0, log: true}
      estimator:
        - {class: sklearn.tree.DecisionTreeClassifier, params: {max_depth: 1}}
        - {class: sklearn.tree.DecisionTreeClassifier, params: {max_depth: 3}}
  boosted trees:
    class: xgboost.XGBClassifier
    optional: true
    params:
      n_estimators: {low: 40, high: 300, log: true}
      max_depth: {low: 2, high: 9}
      learning_rate: {low: 0.03, high: 0.3, log: true}
      colsample_bynode: {low: 0.2, high: 1.0}
      subsample: {low: 0.6, high: 1.0}
      min_child_weight: {low: 0.1, high: 5.0, log: true}
  SVM:
    class: sklearn.svm.SVC
    scalers: [standard, squash, minmax]
    params:
      C: {low: 0.3, high: 300.0, log: true}
      relative_gamma: {low: 0.03, high: 8.0, log: true}
  MLP:
    class: sklearn.neural_network.MLPClassifier
    scalers: [standard, squash, minmax]
    params:
      hidden_layer_sizes: [[64], [128], [64, 64]]
      alpha: {low: 0.0001, high: 3.0, log: true}
      learning_rate_init: {low: 0.002, high: 0.02, log: true}
      updates: 800
portfolio:
  - {classifier: CART, params: {max_leaf_nodes: 8, min_samples_leaf: 5, criterion: gini}}
  - {classifier: logistic regression, scaler: minmax, params: {C: 3.0, l1_ratio: 0}}
  - {classifier: naive Bayes, params: {bins: 12, smoothing: 1.0}}
  - {classifier: CART, params: {max_leaf_nodes: 64, min_samples_leaf: 10, criterion: entropy}}
  - {classifier: nearest neighbours, params: {n_neighbors: 15, weights: distance}, processor: {extra_trees: {count: 12}}, when: {min_columns: 50, max_columns: 2000}}
  - {classifier: tree-augmented Bayes, params: {bins: 8, smoothing: 1.0}}
  - {classifier: nearest neighbours, params: {n_neighbors: 15, weights: distance}}
  - {classifier: decision table, params: {bins: 4, max_size: 200}}
  - {classifier: rule list, params: {bins: 12, min_precision: 0.5, max_size: 40}}
  - {classifier: logistic model tree, params: {leaves: 3, C: 0.3, borrowing: 0.03}, when: {max_columns: 2000}}
  - {classifier: evolved tree, params: {max_size: 8, constructed: true}}
  - {classifier: boosted trees, params: {n_estimators: 100, max_depth: 5, learning_rate: 0.12, colsample_bynode: 0.5, subsample: 0.9, min_child_weight: 0.5}}
  - {classifier: extra trees, params: {max_features: sqrt, min_samples_leaf: 2}}
  - {classifier: random forest, params: {max_features: sqrt, min_samples_leaf: 2}}
  - {classifier: AdaBoost, params: {n_estimators: 50, learning_rate: 0.5}}
  - {classifier: bagging, params: {max_samples: 0.5}}
  - {classifier: random subspace, params: {max_features: 0.5}}
  - {classifier: SVM, params: {C: 3.0, relative_gamma: 0.7}}
  - {classifier: MLP, params: {hidden_layer_sizes: [64], alpha: 0.1, learning_rate_init: 0.01}}
