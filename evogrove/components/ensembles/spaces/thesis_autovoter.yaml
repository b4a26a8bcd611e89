# Table 4.1.
impute: mode
scalers: [none, none, none, standard, robust, minmax]
processor_rate: 0.5
processors:
  pca: {percent: &percents [5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]}
  mutual_info: {percent: *percents}
  chi2: {percent: *percents}
  anova: {percent: *percents}
  decision_tree: {threshold: &thresholds [0.5, 0.75, 1.0, 1.25, 2.0, 2.5]}
  extra_trees: {threshold: *thresholds}
  random_forest: {threshold: *thresholds}
  l1_svm: {C: &strengths [0.001, 0.01, 0.1, 1.0, 10.0, 100.0]}
  l1_logistic: {C: *strengths}
classifiers:
  bayes:
    class: sklearn.naive_bayes.GaussianNB
  tree:
    class: sklearn.tree.DecisionTreeClassifier
  linear_svm:
    class: sklearn.svm.LinearSVC
    params: {C: *strengths, penalty: [l1, l2]}
  logistic:
    class: sklearn.linear_model.LogisticRegression
    params: {C: *strengths, l1_ratio: [0, 1]}
  neighbours:
    class: sklearn.neighbors.KNeighborsClassifier
    params: {n_neighbors: {low: 1, high: 50}}
  forest:
    class: sklearn.ensemble.RandomForestClassifier
    params: {n_estimators: {low: 10, high: 150}}
  adaboost:
    class: sklearn.ensemble.AdaBoostClassifier
    params: {n_estimators: {low: 10, high: 150}}
  xgboost:
    class: xgboost.XGBClassifier
    params:
      n_estimators: {low: 10, high: 150}
      booster: [gbtree, gblinear, dart]
      max_depth: {low: 2, high: 8}
      learning_rate: [0.0001, 0.001, 0.01, 0.1, 0.2, 0.3, 0.5]
