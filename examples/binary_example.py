"""The paper's binary example and its Theorem 1, by exact enumeration (Chang, Zhang, Yu and Jaakkola 2020).

X1 causes the label Y, X2 is an effect of Y, and X3 follows X1 and X2. All three predict Y equally well.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, product

Joint = dict[tuple[int, ...], float]  # (y, x1, x2, x3) -> probability
Features = tuple[int, ...]  # numbered from 1
SUBSETS: list[Features] = [subset for size in range(4) for subset in combinations((1, 2, 3), size)]


def environment(x1_rate: float) -> Joint:
    joint: Joint = {}
    for y, x1, x2, x3 in product((0, 1), repeat=4):
        chance = (x1_rate if x1 else 1 - x1_rate) * (0.9 if y == x1 else 0.1)
        joint[y, x1, x2, x3] = chance * (0.9 if x2 == y else 0.1) * (0.5 if x1 != x2 else x3 == x1)
    return joint


TRAINING = (environment(0.5), environment(0.6))


def predictor(environments: Sequence[Joint], features: Features) -> dict[tuple[int, ...], float]:
    """The best one for these environments together: (y, *values) -> P(y | the features' values)."""
    mass: defaultdict[tuple[int, ...], float] = defaultdict(float)
    for joint in environments:
        for outcome, chance in joint.items():
            mass[_seen(outcome, features)] += chance
    totals = {key: mass[0, *key[1:]] + mass[1, *key[1:]] for key in mass}
    return {key: mass[key] / total if total else 0.5 for key, total in totals.items()}


def loss(trained_on: Sequence[Joint], tested_on: Joint, features: Features) -> float:
    belief = predictor(trained_on, features)
    return -sum(chance * math.log(belief[_seen(outcome, features)]) for outcome, chance in tested_on.items())


def gap(features: Features) -> float:
    """L_i - L_e in training: what knowing the environment is worth."""
    return sum(
        loss(TRAINING, environment, features) - loss([environment], environment, features) for environment in TRAINING
    ) / len(TRAINING)


def worst_loss(features: Features) -> float:
    """Over all environments that keep P(Y | X1). The loss is linear in the chances, so the worst is an extreme."""
    belief = predictor(TRAINING, features)

    def cost(y: int, x1: int) -> float:  # X2 and X3 may follow X1 and Y in any way
        return max(-math.log(belief[_seen((y, x1, *rest), features)]) for rest in product((0, 1), repeat=2))

    return max(0.9 * cost(x1, x1) + 0.1 * cost(1 - x1, x1) for x1 in (0, 1))


def _seen(outcome: tuple[int, ...], features: Features) -> tuple[int, ...]:
    return (outcome[0], *(outcome[feature] for feature in features))


if __name__ == "__main__":
    print("Features    Training loss  Gap       Worst test loss")
    for subset in SUBSETS:
        training = sum(loss(TRAINING, environment, subset) for environment in TRAINING) / len(TRAINING)
        name = " ".join(f"X{feature}" for feature in subset) or "none"
        print(f"{name:12}{training:<15.4f}{abs(gap(subset)):<10.6f}{worst_loss(subset):.4f}")
