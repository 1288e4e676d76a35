"""The empirical constants of the additive learner, and a switch for each optional stage.

The configuration is internal: a benchmark passes a modified `GamConfig` to `fit_gam` to ablate a stage. Losses
are log losses in nats, summed over rows. Variances are prior variances of coefficients, in log odds.
Constants that only guard the arithmetic, or that scoring also reads, stay in their modules.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class GamConfig:
    """Hyperparameters of `fit_gam`."""

    # Optional stages and special cases
    enable_subsampling: bool = True
    enable_special_value_inference: bool = True
    enable_truth_table_fit: bool = True
    enable_small_table_fit: bool = True
    enable_design_effects: bool = True
    enable_curves: bool = True
    enable_step_functions: bool = True
    enable_interaction_selection: bool = True
    enable_dominant_rule: bool = True
    enable_separable_scaling: bool = True
    enable_boosting: bool = True
    enable_text_tuning: bool = True
    enable_effect_dropping: bool = True
    enable_residual_transfer: bool = True
    enable_pair_merging: bool = True
    enable_shrinkage: bool = True

    # Subsampling (fitting.py)
    max_sample_value_count: int = 5_000_000  # Rows × features × √outputs, which sets the time of a fit.
    min_sample_row_count: int = 5000  # Sufficient to select terms in a wide table, and to rank proposals.
    max_sample_row_count: int = 125_000  # Further rows refine the coefficients at a lower cost.

    # Binning (binning.py, quantile_bins.py, special_values.py)
    max_total_bin_count: int = 2000  # Over all features, so that a wide table has coarser bins.
    bins_per_sqrt_row_count: float = 2  # Both the bins and the rows in each grow as √rows.
    min_support: int = 10  # In rows, for a merged bin or a rule, so that none describes a few individuals.
    inverse_tail_fraction: int = 20  # A tail of 1/20 of the rows is trimmed to find outliers, and caps `min_support`.
    special_value_gap_ratio: float = 3  # Of gap to reference length. A skewed tail has smaller gaps.
    max_special_values_per_end: int = 4  # More values at one end are a second mode.

    # Penalized IRLS (irls.py)
    max_steps_per_solver_run: int = 6  # In each run. Warm starts make full convergence unnecessary.
    solver_tolerance: float = 1e-4  # Of the loss. A step with a smaller predicted gain is not taken.
    max_variance: float = 30  # Per term, and initially in total. A higher value overfits a wide table.
    max_solver_runs: int = 10  # With little noise, the coefficients and variances need several runs to grow.
    progress_tolerance: float = 0.002  # Of the loss. Variance updates and boosting end when a round gains less.
    initial_variance: float = 1  # Weakly informative for a standardized feature, or for one split.
    hyperprior_variance: float = 2  # Divided among the terms of each kind, so that no variance is 0.
    curve_variance_factor: float = 1.25  # A diagonal Hessian overstates the degrees of freedom of correlated curves.

    # Main effects (main_effects.py, design_effects.py)
    max_curve_count: int = 200  # Limits time. In a wider table the weakest features get only a slope.
    small_table_variance_factor: float = 10  # A weak ridge, so that a few separable rows are classified correctly.
    design_effect_bin_count: int = 3  # Fine bins would isolate clusters and hide their correlation.

    # Interactions (splits.py, proposals.py, screening.py, interactions.py)
    max_coarse_split_count: int = 400  # Over all features. Screening time is quadratic in it.
    max_grid_size: int = 8  # Cells on each side of a pair. A finer grid is hard to read.
    proposals_per_term: int = 2  # The sample's ranking is noisy, and many proposals are redundant.
    proposal_gain_margin: float = 2  # Refined thresholds and all rows may give this many times a proposal's gain.
    interaction_variances: tuple[float, ...] = (0.006, 0.05, 0.4, 3, 24)  # The evidence is maximized over these.
    complexity_discount: float = 0.85  # On the gain of a pair or a three-condition rule, which are harder to read.
    min_interaction_gain: float = 0.0005  # Of the loss. A term with a smaller gain is omitted even if significant.
    initial_terms_per_round: int = 8  # Most tables have few interactions.

    # Boosting (boosting.py, context.py)
    fold_count: int = 5  # One row or group in this many is held out, for boosting, text and shrinkage.
    max_boosting_loss_to_null_loss_ratio: float = 0.4  # Weak rules help only when labels have little noise.
    min_validation_label_bits: float = 150  # Less label information cannot evaluate weak rules.
    rules_per_round: int = 64  # Smaller rounds take longer, and are no more accurate.
    boosting_variance_scale: float = 0.03  # Divided by (loss / null loss) ** 1.5, as less noise needs less ridge.
    main_effect_to_rule_variance_ratio: float = 8  # A cap in boosting. A higher one would leave no residual.
    min_boosting_gain: float = 0.04  # Of the loss, to justify many more lines on the card.
    min_boosting_gain_z_score: float = 2  # For grouped rows, as the group count may be small.
    log_scale_factor_prior_std: float = 0.5  # For a score multiplier fitted to validation rows.

    # Text (text_terms.py)
    log_count_ratio_offset: float = 0.1  # Added to each log count ratio, so that no token has zero variance.
    initial_text_variance: float = 20  # Rows have a norm near 1, spread over many tokens.
    text_variance_exponent: float = 4  # Scores grow about as the fourth root of the variance.

    # Compression (compression.py)
    hessian_floor_fraction: float = 0.5  # Of the mean Hessian, added to each row's. Large changes raise any row's loss.
    card_line_penalty_fraction: float = (
        1.5e-4  # Of the negative log evidence. The loss decrease required per card line.
    )
    max_card_line_penalty: float = 0.15  # Caps that penalty in a large table, whose small effects are reliable.
    max_negligible_loss: float = 2  # Noise rarely gains more, so a larger effect is always kept.
    max_dropped_loss_fraction: float = 0.003  # Of the null loss, in total, since weak effects may help together.
    max_merged_bin_count: int = 16  # A longer shape function is hard to read.

    # Shrinkage (shrinkage.py)
    min_unshrunk_text_row_count: int = 250  # With fewer rows, the validation rows cannot set a text's variance.
    prior_odds_of_noise: float = 3  # Six rows that one feature separates outweigh these prior odds.

    # Refitting on further rows (refit.py)
    refit_hessian_divisor: float = 2  # The earlier rows' Hessian is about half that of the null model.
    refit_prior_sum_of_squares: float = 4  # Weakens a new cell's ridge when its term has few cells.


DEFAULT_CONFIG = GamConfig()
