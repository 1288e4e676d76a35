/**
 * @file Type definitions shared by the scripts, which page.html concatenates. run_page.py produces this data.
 */

/** @typedef {Rational[]} Unit The bias, then one weight per input. */

/** @typedef {{x: Rational[], label: number, rowNumber: number}} Point `label` is a class index. */

/**
 * @typedef {object} Problem Training data, plus the options of `pla` listed in `SETTING_PARSERS`.
 * @property {Point[]} points A sample, if there are fewer than `rowCount`.
 * @property {string[]} inputNames Truncated, if there are fewer than `inputCount`.
 * @property {string[]} classes
 * @property {Unit[]} initialUnits One unit for two classes, else one per class.
 * @property {number[]} manualRows The rows that the user selected, in order, when `pick` is "hand".
 * @property {boolean} isRecorded Whether Python computed the run.
 */

/**
 * @typedef {object} Step The state after one update. Update 0 is the initial state.
 * @property {number} update
 * @property {number[]} rows Indices into `points` of the rows that the update used.
 * @property {Unit[]} units
 * @property {number} errorCount
 * @property {Unit[]} [previousUnits]
 * @property {number} [previousErrorCount]
 * @property {number} [competingClass] The highest-scoring incorrect class, if there are more than two.
 * @property {number[]} [rowScores] Each row's score or margin, if `units` omits some weights.
 * @property {number} [previousScore] Likewise, the updated row's score or margin before the update.
 * @property {Rational[]} [unitScores] Likewise, each unit's score for that row before the update.
 */

/**
 * @typedef {object} Run
 * @property {Step[]} steps A sample, if there are no more than `updateCount`.
 * @property {"converged" | "cycle" | "limit" | "hand"} stopReason "hand" waits for the user to select a row.
 * @property {?{start: number, length: number}} cycle
 * @property {?Point[][]} conflict Two groups of points whose convex hulls intersect.
 * @property {?{label: number, gates: Unit[]}} twoGateSolution
 * @property {boolean} [isTruncated] Whether the page's own `updateLimit` stopped the run.
 */
