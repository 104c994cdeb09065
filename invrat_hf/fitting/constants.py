"""The tuned constants of the fits, each with its reason. `STD` is the standard deviation of a Gaussian prior."""

# Rows and folds
FOLDS = 5
MIN_SOURCES = 3  # environments, so that a fit without one still has two to compare
MAX_CLASS_BOOST = 50  # times a mean group's weight, so that a few stray rows cannot take over the loss
MAX_ENVIRONMENT_BOOST = 10  # the same
LABEL_EVENING = 0.5  # the power to which rows with and without a label are evened; fully, rare ones are given too often

# Voters
SMOOTH_C = 1.0  # scikit-learn's C of the regression that usually decides
SHARP_C = 20.0  # and of the one that many close classes need
SHARP_WEIGHT = 0.2  # what that one is expected to be worth beside the smooth one
TFIDF_C = 0.5
NBSVM_C = 0.3
NGRAM_WEIGHT_BESIDE_VECTORS = 0.1  # what each voter of n-grams is expected to be worth
NGRAM_WEIGHT_ALONE = 0.4
VOTER_WEIGHT_STD = 0.5  # of a weight that is expected to be 1; few rows then leave the weights as expected
LETTER_RUNS = range(2, 6)  # the lengths of the runs by which forms of a word help each other
TOLERATED_ERROR = 0.03  # the rise in leave-one-out error that is paid to avoid topics, since a shortcut lowers it too

# Choices among fits, in standard errors
AS_GOOD = 1.0  # on left-out sources, a cheaper model within this of the best is taken,
CLEARLY_WORSE = 2.0  # unless it is this far behind on the same rows
CLEARLY_BETTER = 3.0  # a default gives way only to this, since several rivals are tried on the same rows
MIN_COMPARED_ROWS = 200  # with fewer, any depth is within a standard error of the best

# Pooling
SINGLE_UNIT_SHARE = 0.75  # of the texts; where so many are one unit, a sum of votes that disagree is a guess
MIN_UNITS_PER_TEXT = 1.5  # with fewer, the rows cannot show how votes add up, nor have a subject to choose
MAXIMUM_ROUNDS = 2  # of finding the units that decide, and fitting to those
BACKGROUND_SHARE = 0.1  # what everyday sentences weigh, beside the rows without the detected label
MAX_POOLING_CLASSES = 5  # among more, no one class is a flag that a single sentence raises

# The game
TOPIC_AXES = 64
TOPIC_RIDGE = 0.1  # of the first variance, added to each: the faint axes tell single wordings apart, and not subjects
PLAYED_AXES = 24  # the main axes, which the two players read; too few to memorise rows with
GAIN_STD = 3.0  # of the aware head's gains and biases
AXIS_GAIN_STD = 0.05  # of its gain along one axis
GENERATOR_STD = 0.16  # of the generator's weight on one axis
WHOLE_GAP = 0.03  # nats. The whole text's gap is scaled to this, so that one lambda serves faint and strong ones
LAG_IN_GAP = 0.15  # at the usual lambda, as if the next environment were to lag three times as far again
SOFT_COUNT = 0.3  # added to the number of kept units, which a soft mask may take to 0
SHORTFALL_COST = 20  # on the squared share by which a soft mask keeps too little
PLAYER_STEPS = 40  # of L-BFGS; more change no subject
MEAN_SHIFT_STEPS = 5
LEAST_SHARE = 1 / 6  # of the units, that a subject holds; of short texts it holds one unit each
BETTER_SHARE = 0.5  # that is kept where no one subject is steadier, if that predicts better than all
LEAD_ERRORS = 2.0  # by which it must do so
STEADIER_ERRORS = 2.0  # that the gap and a subject's lead must both reach. The lead alone does so by chance
UNDECIDED_ERRORS = 1.0  # from which the game is played again on more rows
STEADIER_BY = 0.08  # of a link's strength; on many rows a difference too small to act on is clear too
BOOTSTRAPS = 200
MIN_GAME_ROWS = 200
MAX_GAME_CLASSES = 50  # more are joined into so many groups
MIN_ENVIRONMENT_ROWS = 50  # smaller environments are pooled
FEW_USES = 10  # units with a word of a description, that show half of what it is used for
GENERAL_WORD = 0.55  # the cosine with the word that best names the texts' domain, from which another is its synonym
AS_TELLING = 0.8  # of such a word's strength, that another needs for the description to do without it
EVEN_MARKS = 30  # marked rows, that weigh as much as what all the texts show of the subject

# The search for a confound
NGRAM_TOPICS = 100  # the main axes of the n-grams, where there are no vectors
SPLIT_ROUNDS = 4  # of sharpening a split
MIN_SEARCHED_ROWS = 100
SPLIT_LEVEL = 1e-5  # of the test that a split's link to the label differs between environments
DIFFICULTY_LEVEL = 1e-3  # of the test that it differs otherwise than all other links do
LEFT_OVER = 0.35  # of the label's signal, that must remain within each kind of row; a split by the cause leaves less

# Calibration
SCALE_STD = 1.0  # of the logarithm of the scale
BIAS_STD = 0.3  # around the bias that undoes the weights
LABEL_BIAS_STD = 3.0
TABLE_GAIN_MEAN = 2.0  # the logit of a column's gain beside a text, before any row
TABLE_GAIN_STD = 2.0
RATE_SLACK = 2.0  # the true false-positive rate stays within this many times the one asked for,
RATE_CONFIDENCE = 0.95  # with this probability

# Familiarity
UNFAMILIAR_SHARE = 0.025  # of new rows like those in training; half of the 5% that is promised
FAMILIAR_AXES = 32
UNITS_PER_AXIS = 10

# Adapting
ADAPTED_GAIN_STD = 0.5  # around 1
LEAST_GAIN = 0.05
ADAPTED_BIAS_STD = 1.0
OWN_TERM_STDS = (1.0, 2.5, 6.0)

# A table's votes
GROUPS = 16  # into which a column's bins fall, where it votes with another; a year's months stay apart
WIDTH_ROUNDS = 5  # of fitting, and then setting the priors' widths
WIDE = 10.0  # the prior of the base, and of a nuisance
INERTIA = 0.3  # a width counts as much as this many weights that confirm it
WIDTH = 0.3  # of a category's prior at first,
CURVE_WIDTHS = {1: 4.0, 4: 1.0, 16: 0.5}  # and times that, of curves with so many pieces,
STEP_WIDTH = 0.3  # and of a number's steps
COMMON_BIN = 0.02  # of the rows; such a bin's step is centred
FITTED_CURVATURE = 0.7  # a fitted model's, over that of the base rates
MIN_SHIFT_ROWS = 50  # of one environment, to compare a column's gain there
STRONG_GAIN = 3.0  # standard errors, from which a column helps to say how noisy an environment is
GAIN_PRECISION = 0.25  # of the prior on a standardised vote's weight
MAX_PAIRS = 10
PAIR_LEVEL = 0.05  # for all pairs together
PAIR_PAYS = 0.0005  # nats per row
TESTED_COLUMNS = 50  # the loudest are tested for shifts and for pairs
SETTLED_SHARE = 0.2  # how far leaving columns out may move a probability, in standard deviations over the rows
