"""The names by which format 2 stores the kit's objects. This file alone ties them to the code.

A stored name never changes. If a class moves, change its import here. If an attribute is renamed, write the field as
``stored_name=new_attribute``.
"""

from typing import Any

from ensemblekit._analysis.drift.reference import Reference
from ensemblekit._analysis.tables import Table
from ensemblekit._blend.blend import Blend
from ensemblekit._combiners.auto.classification import ClassificationStacks, WeightedVote
from ensemblekit._combiners.auto.imputation import FactorImputer
from ensemblekit._combiners.auto.layers import Layers
from ensemblekit._combiners.auto.nystroem import NystroemKernel
from ensemblekit._combiners.auto.regression import RegressionStacks
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.decisions.rules import ClassFactors, CutPoints, Threshold
from ensemblekit._combiners.feature_space import FeatureSpace
from ensemblekit._combiners.final_estimator import FinalEstimator, PassthroughEstimator
from ensemblekit._combiners.from_ensemble import lower_median, samme
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._confidence.adaptation import Adaptation
from ensemblekit._confidence.calibrator import Calibrator
from ensemblekit._confidence.confidence_model import ConfidenceModel
from ensemblekit._confidence.conformal import MondrianConformal, ScoreQuantiles
from ensemblekit._confidence.correctness_model import CorrectnessModel
from ensemblekit._confidence.error_size_model import ErrorSizeModel
from ensemblekit._confidence.repeats import SeenRows
from ensemblekit._confidence.risk_curve import RiskCurve
from ensemblekit._confidence.tracker import LevelTracker
from ensemblekit._data.lazy_columns import LazyColumns
from ensemblekit._data.outputs import OutputKind
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.sources import Sources
from ensemblekit._data.splits import Splits
from ensemblekit._data.target import TargetEncoding
from ensemblekit._estimators import EnsembleClassifier, EnsembleRegressor
from ensemblekit._fitting.member import Fit, Job, Member
from ensemblekit._io.saving.record import BlendRecord, DeferredPickleRecord, MetricRecord, Record
from ensemblekit._members import encoders
from ensemblekit._members.function import FunctionMember
from ensemblekit._members.libraries.xgboost import with_labels
from ensemblekit._members.model import Model
from ensemblekit._members.prepare import Prepare, PrepareStep
from ensemblekit._members.pretrained import Pretrained
from ensemblekit._members.sklearn_ensembles import EnsembleMember
from ensemblekit._members.view import ColumnUnion, EarlyFusion, View
from ensemblekit._members.wrappers import Unweighted
from ensemblekit._metrics.metric import Metric
from ensemblekit._metrics.registry import MetricTraits, metrics
from ensemblekit._plugins.pickling import DeferredPickle
from ensemblekit._plugins.registry import combiners, samplers
from ensemblekit._plugins.table import PluginTable
from ensemblekit._plugins.traits import Traits
from ensemblekit._pool.pool import Pool
from ensemblekit._portfolio import codings, readers
from ensemblekit._portfolio.encode import Encode
from ensemblekit._portfolio.read_columns import ReadColumns
from ensemblekit._portfolio.table_reader import TableReader
from ensemblekit._samplers.bag import Bag
from ensemblekit._samplers.bagged import Bagged
from ensemblekit._samplers.protocol import Sampler

COMBINER_NAMES: dict[str, Any] = combiners._built_in() | {"adaboost_samme": samme, "adaboost_median": lower_median}


def _combiner(name: str, fields: str) -> dict[str, Record]:
    """A fitted built-in combiner is stored under its registered name."""
    return {name: Record(COMBINER_NAMES[name], fields)}


NEIGHBOURS = "k max_rows n_rows_ feature_space_ points_ row_weights_ errors_ overall_errors_"
VIEW = "estimator columns rows estimator_ columns_ schema_"
ESTIMATOR = "members combiner cv metric refit n_jobs random_state pool_ blend_ prior_ n_features_in_ feature_names_in_"

# These hold nothing but data, so a file that is not trusted may hold them.
PLAIN_RECORDS = {
    "combiner": Record(Combiner, "plugin params is_estimator=_is_estimator named_plugins=_named_plugins"),
    "fitted_combiner": Record(
        FittedCombiner, "name traits rule names settings params decision", "training_predictions"
    ),
    "traits": Record(Traits, "name tasks output takes_codes draws_blocks"),
    "metric": MetricRecord(Metric, "name params function scorer classes positive on_grades n_classes needs"),
    "metric_traits": Record(
        MetricTraits, "name tasks output takes_codes draws_blocks needs greater_is_better like bounds"
    ),
    **_combiner(
        "auto", "weights_ used_ layers_ shares_ vote_ shift_ scale_ floor_ nonnegative_ geometric_ limits_ description_"
    ),
    **_combiner("best", "order_ used_ weights_"),
    **_combiner("decision_templates", "templates_"),
    **_combiner("dempster_shafer", "templates_"),
    **_combiner("gated", "alpha max_rows feature_space_ coef_"),
    **_combiner("greedy", "rounds weights_"),
    **_combiner("hill_climb", "negative rounds tolerance only_scores imputes_ weights_"),
    **_combiner("knora_e", NEIGHBOURS),
    **_combiner("knora_u", NEIGHBOURS),
    **_combiner("local_error", f"power {NEIGHBOURS}"),
    **_combiner("naive_bayes", "alpha log_prior_ log_likelihoods_"),
    **_combiner("nnls", "normalise weights_"),
    **_combiner("ola", NEIGHBOURS),
    **_combiner("online", "half_life rate decay loss_sums_"),
    **_combiner("score_weighted", "power weights_"),
    **_combiner("simplex", "weights_"),
    **_combiner("stack", "alpha weights_ intercept_ limits_"),
    **_combiner("top_k", "k order_ used_ weights_"),
    "rank_mean": Record(
        type(COMBINER_NAMES["rank_mean"]), "rank_tables_ quantiles_ traits=_ensemblekit_traits", "own_"
    ),
    # Decisions
    "threshold": Record(Threshold, "value positive reads_scores description"),
    "class_factors": Record(ClassFactors, "factors costs temperature description"),
    "cut_points": Record(CutPoints, "cuts grades temperature description"),
    # The parts of `auto`
    "layers": Record(Layers, "weights seen_members imputer stacks"),
    "factor_imputer": Record(FactorImputer, "centre loadings noise_variances"),
    "classification_stacks": Record(ClassificationStacks, "log_prior linear_fit unconstrained_fit kernel"),
    "regression_stacks": Record(
        RegressionStacks, "centres scales typical_scale limits linear_coef linear_adjustment ranked_coef kernel"
    ),
    "kernel": Record(NystroemKernel, "width centre scale scaled_landmarks squared_norms mean_similarities dual_coef"),
    "weighted_vote": Record(WeightedVote, "weights"),
    # Features as numbers
    "feature_space": Record(FeatureSpace, "has_column_names columns incomplete_columns prepare projection"),
    "prepare": Record(Prepare, "dense positive drop_ids steps_"),
    "prepare_step": Record(PrepareStep, "source kind columns encoder svd date_formats=formats utc"),
    "standard_encoder": Record(encoders.StandardEncoder, "mean scale"),
    "min_max_encoder": Record(encoders.MinMaxEncoder, "scale offset"),
    "category_encoder": Record(encoders.CategoryEncoder, "categories has_infrequent"),
    "text_encoder": Record(encoders.TextEncoder, "token_pattern vocabulary idf"),
    "sparse_encoder": Record(encoders.SparseEncoder, "n_features"),
    "svd_encoder": Record(encoders.SvdEncoder, "components"),
    # Confidence
    "calibrator": Record(Calibrator, "rows active model masked_models"),
    "confidence_model": Record(
        ConfidenceModel,
        "estimator risk_curves conformal n_rows seen_patterns min_members covers_classes side_scales bounds "
        "usual_spread",
    ),
    "correctness_model": Record(
        CorrectnessModel,
        "support_is_score patterns classes min_members max_members input_min input_max input_mean input_scale coef",
    ),
    "error_size_model": Record(ErrorSizeModel, "coef patterns pattern_factors"),
    "risk_curve": Record(RiskCurve, "thresholds risks"),
    "conformal": Record(MondrianConformal, "scores weights groups y strata overall_quantiles stratum_quantiles"),
    "adaptation": Record(Adaptation, "trackers seen"),
    "level_tracker": Record(LevelTracker, "levels weights ages offsets n_rows"),
    "seen_rows": Record(SeenRows, "keys"),
    "score_quantiles": Record(ScoreQuantiles, "scores cumulative_shares n_rows n_effective"),
    "drift_reference": Record(Reference, "n_rows members blend discord weights"),
}

# These hold or lead to users' own objects, so they occur only in the pickle.
PICKLED_RECORDS = {
    "pool": Record(
        Pool,
        "index folds groups sample_weight X ordered out_of_bag frozen predictions=_predictions encoding=_encoding "
        "target=_target members=_members job=_job known_from=_known_from quantiles=_quantiles test=_test "
        "splits=_splits seed=_seed split_note=_split_note groups_hold_copies=_groups_hold_copies "
        "given_groups=_given_groups metric=_metric task_note=_task_note history=_history",
    ),
    "predictions": Record(Predictions, "columns n_classes margins"),
    "lazy_columns": Record(LazyColumns, "stored convert"),
    "target_encoding": Record(
        TargetEncoding, "classes name categories named positive positive_given sorted_columns lone_members"
    ),
    "blend": BlendRecord(
        Blend,
        "pool combiner fitted=_fitted metric refit prior=_saved_prior adaptation=_adaptation "
        "reference=_saved_reference",
        "_held_out_columns _calibration",
    ),
    "member": Record(Member, "name estimator job fits plugins state"),
    "job": Record(Job, "X y classes groups sample_weight splits n_jobs seed keep_models X_test", "cache"),
    "splits": Record(Splits, "pairs n_rows ordered out_of_bag method"),
    "fit": Record(Fit, "model column margins stopping", "seconds"),
    "model": Record(Model, "estimator classes class_positions kind fitted_on_codes columns has_own_decision"),
    "named_plugin": DeferredPickleRecord(DeferredPickle, "description value error"),
    "final_estimator": Record(FinalEstimator, "estimator classes model_ decides_"),
    "passthrough_estimator": Record(PassthroughEstimator, "estimator classes columns model_ decides_ schema_"),
    "sources": Record(Sources, "index values=_values positions=_positions has_order=_has_order"),
    "view": Record(View, VIEW),
    "early_fusion": Record(EarlyFusion, VIEW),
    "column_union": Record(ColumnUnion, "selections"),
    "function_member": Record(FunctionMember, "function random_state positive model_ classes_ gives_proba_"),
    "pretrained": Record(Pretrained, "estimator"),
    "unweighted": Record(Unweighted, "estimator estimator_"),
    "ensemble_member": Record(EnsembleMember, "fitted estimator columns takes_member_input"),
    "sampler": Record(Sampler, "plugin params"),
    "bagged": Record(
        Bagged,
        "estimator sampler random_state estimator_ columns_ counts_ classes=_classes code_labels=_code_labels "
        "feature_names=_feature_names n_features=_n_features uses_fast_path=_uses_fast_path",
        "_plugin_bundle",
    ),
    "ensemble_classifier": Record(EnsembleClassifier, f"{ESTIMATOR} threshold positive classes_", "_plugin_bundle"),
    "ensemble_regressor": Record(EnsembleRegressor, ESTIMATOR, "_plugin_bundle"),
    "read_columns": Record(ReadColumns, "drop_ids tables_ names_ digest_"),
    "table_reader": Record(TableReader, "source columns numbers expanded categories"),
    "number_reader": Record(readers.NumberReader, "column written_as was_text origin unit"),
    "date_reader": Record(readers.DateReader, "column written_as was_text start zone parts"),
    "level_reader": Record(readers.LevelReader, "column levels"),
    "text_reader": Record(readers.TextReader, "column encoder components"),
    "sparse_reader": Record(readers.SparseReader, "column width terms idf components"),
    "encode": Record(
        Encode,
        "numbers categories max_levels n_bins columns_ is_category_ categories_ numbers_ levels_ names_ digest_",
    ),
    "number_coding": Record(codings.NumberCoding, "centre scale scaled ranked knots binned starts widths gapped"),
    "level_coding": Record(codings.LevelCoding, "levels ranks counts n_kept"),
}

RECORDS = PLAIN_RECORDS | PICKLED_RECORDS
_RECORDS_BY_CLASS = {record.cls: record for record in RECORDS.values()}

# What a pickle may refer to, besides the public names.
STORED_OBJECTS: dict[str, Any] = {
    **{f"class {name}": record.cls for name, record in RECORDS.items()},
    **{f"combiner {name}": combiner for name, combiner in COMBINER_NAMES.items()},
    **{f"sampler {name}": sampler for name, sampler in samplers._built_in().items()},
    **{f"metric {name}": function for name, function in metrics._built_in().items()},
    "class bag": Bag,
    "class output_kind": OutputKind,
    "class plugin_table": PluginTable,
    "class table": Table,
    "xgboost with labels": with_labels,
    "combiners": combiners,
    "metrics": metrics,
    "samplers": samplers,
}


def record_of(cls: type) -> Record | None:
    """The record of a class of the kit, or of a user's subclass of one."""
    return next((_RECORDS_BY_CLASS[base] for base in cls.__mro__ if base in _RECORDS_BY_CLASS), None)
