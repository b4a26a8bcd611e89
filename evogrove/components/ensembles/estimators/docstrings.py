"""The docstring entries that the ensemble searches share, for `fill_docstring`."""

from evogrove.components.tables.estimator import TABLE_ENTRIES

ENSEMBLE_ENTRIES = TABLE_ENTRIES | {
    "time_budget": """
        time_budget : float, default=None
            Seconds for the whole fit, refit included. The search stops at the first of its limits.
            If none of `time_budget`, `generations` and `candidates` is given, it gets 60 seconds.
        """,
    "strategy": """
        strategy : {"tpe", "gp", "random"}, default=None
            How members are proposed once the built-in portfolio has been tried: by Optuna's
            tree-structured Parzen estimator (the default), by crossing and mutating good members,
            or at random.
        """,
    "crossover": """
        crossover : {"uniform", "pfc"}, default="uniform"
            How the subtrees of hard votes to exchange are chosen. "pfc" (pairwise failure
            crediting) prefers those that fail on different rows.
        """,
    "max_features": """
        max_features : int, default=20
            The most evolved features that the model may have. 0 turns them off.
        """,
    "decision": """
        positive_class : label, default=None
            The class that one-class metrics and `threshold` are about. By default it is that of
            `start_from`, else the class `1`, `true` or `yes`, else a clearly rarer class. Otherwise
            it must be given if a setting depends on it.
        costs : mapping of labels to positive numbers, default=None
            The cost of missing each true class; 1 for a class that is not named. `predict` then
            minimises the expected cost.
        threshold : float, default=None
            Predict the positive class from this probability on. By default the search chooses the
            decision that is best for the metric.
        """,
    "classification": """
        metric : str or callable, default=None
            What the search optimises: a scikit-learn scorer, its name, or "module:attribute". By
            default it is "f1_macro" ("thesis": "f1_weighted").
        class_weight : "balanced" or mapping of labels to weights, default=None
            Weights for the fits and the decision. A mapping weighs the metric too. The
            probabilities stay true to the rows.
        monotone : mapping of column names to "up" or "down", default=None
            The positive class's probability never moves the other way as the column rises.
        voting : {"auto", "hard", "soft"}, default="auto"
            A soft vote averages probabilities, and a hard one counts labels. "auto" is soft, except
            under the thesis preset with a metric on labels.
        """,
    "regression": """
        preset : {"default"}, default="default"
            There is no other, since the thesis's methods are for classes.
        metric : str or callable, default="neg_root_mean_squared_error"
            What the search optimises: a scikit-learn scorer, its name with or without `neg_`,
            "rmse", "mae", or "module:attribute".
        coverage : float, default=0.9
            The share of rows that the intervals of `predict_interval` should hold.
        monotone : mapping of column names to "up" or "down", default=None
            The prediction never moves the other way as the column rises.
        voting : {"auto", "hard", "soft"}, default="auto"
            A soft vote is a weighted mean, and a hard one is a median. "auto" is soft.
        """,
    "members": """
        space : path, mapping or list of estimators, default=None
            The members that may be tried: a YAML search space, its content, or unfitted estimators.
            By default it is the built-in space.
        onnx : bool, default=False
            Whether to try only members that convert to ONNX faithfully.
        member_time_limit : float, default=None
            Seconds after which one fit is killed. By default it is a share of the time budget, or
            600 without one.
        cache_mb : float, default=512
            The most megabytes of out-of-fold predictions to keep.
        max_latency : float, default=None
            The most milliseconds that the model's `predict_row` may take, on this machine.
        max_size : float, default=None
            The most megabytes that the model's own files may take.
        text_model : str or path, default=None
            A sentence encoder in ONNX, by its name on Hugging Face or as a folder. If it lowers
            the error, the model carries it. By default it is that of `start_from`, unless "none".
        """,
    "start_from": """
        start_from : fitted estimator, model URI or "none", default=None
            An earlier model, whose members, vote and evolved features are tried first. No score or
            fit carries over. With `generations=0`, that recipe is only refitted.
        """,
    "execution": """
        cv : int, splitter or list of (train, validation) pairs, default=None
            The folds on which candidates are scored. By default there are 5, or fewer for many
            rows. A pair holds positions or masks.
        time_column : str, default=None
            The column that says when a row happened, or "none". Candidates are then scored on later
            rows. By default it is looked for, unless folds or groups are given.
        group_column : str, default=None
            The column that says whose a row is, or "none". Its groups stay in one fold, and it is
            no feature. By default it is looked for if the rows have no time.
        gap : str or float, default=None
            How long after a row its label is known, such as "30d". Folds leave that time out.
        checkpoint : path, default=None
            A folder for finished fits. If it already holds some, the search resumes from them.
        scheduler : str, default=None
            Where members are fitted: by default in local worker processes, or else on the Dask
            cluster with this address. "synchronous" fits them in the calling thread, for a debugger
            or a profiler; no time limit can kill a fit there.
        n_jobs : int, default=None
            The number of local worker processes; -1 is one for each core. By default it is 1, or
            that of joblib's `parallel_config`.
        """,
    "class_attributes": """
        classes_ : ndarray of shape (n_classes,)
            The labels, in the order of the columns of `predict_proba`.
        positive_class_ : label
            The class that `threshold_` is for.
        decision_ : str
            How `predict` turns probabilities into a label, in words.
        threshold_ : float or None
            The probability from which it predicts the positive class, if it uses a threshold.
        """,
    "model_attributes": """
        tree_ : Vote or Member
            The model's tree of votes. Its leaves are members: estimators with their preprocessing.
        metric_ : object
            The metric. Its `name` is the one in MLflow's keys.
        goal_ : Goal
            The target and the metric, with the other parameters that say what the model is for.
        feature_importances_ : ndarray of shape (n_features,)
            Each column's share of the mean absolute Shapley value, on the model's typical rows.
        model_mb_ : float
            The size of the model's own files, in megabytes.
        time_column_, group_column_ : str or None
            The columns that the folds followed.
        split_reason_ : str
            Why the folds follow them, in words. It is empty if the rows stand alone.
        n_fits_ : int
            The number of fits on folds.
        """,
    "search_attributes": """
        model_ : Ensemble
            The best tree, with its members refitted on all rows.
        cv_score_ : float
            The metric on out-of-fold predictions, with an error as a positive number. The search
            selected on it, so it is optimistic: judge the model on other rows.
        fold_skills_ : list of tuples
            For each fold, the rank `correlation` of its labels and out-of-fold predictions.
        unlimited_cv_score_ : float or None
            With `max_latency` or `max_size`, the `cv_score_` of the best vote that ignores them.
        row_latency_ms_ : float
            The median milliseconds of `predict_row` on a few training rows.
        features_ : DataFrame
            Each evolved `feature` in words, the share of the vote's error that it removed on rows
            that did not choose it (`gain`), and its members' `share_of_winner`. An inherited
            feature has no gain. The table may be empty.
        leaderboard_ : DataFrame
            The winner, the best other votes and the members, with their `cv_score`, and the
            `row_latency_ms` and `model_mb` that each is estimated to add to a model.
        inheritance_notes_ : list of str
            What has changed since the model of `start_from`, and what of it could not be used.
        text_model_note_ : str
            Whether the text model is used, and why. It is empty if there was none.
        libraries_ : list of str
            The packages whose estimators the search could use.
        failures_ : dict of str to str
            The cause for each member that failed or hung, and was skipped.
        stopped_by_ : {"time_budget", "generations", "candidates", "no_improvement", "interrupt"}
            What ended the search.
        hit_time_limit_ : bool
            Whether time cut anything short. If so, the same seed may give another model.
        overran_ : bool
            Whether the search ran past its time budget, since it would otherwise have had no model.
        n_evaluations_ : int
            The number of candidates tried.
        fit_seconds_ : float
            The time that all workers together spent on fits.
        """,
}
