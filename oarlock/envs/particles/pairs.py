"""Compiled pairwise computations on entities, which allocate no array over all pairs.

``position`` is [entities, 2, copies], agents first. A slot holds an entity's index, or ``EMPTY``.
"""

import numpy as np

from oarlock.backend.compiled import compiled

EMPTY = -1
CONTACT_STIFFNESS = 100.0
CONTACT_SOFTNESS = 1e-3
CONTACT_RANGE = 40 * CONTACT_SOFTNESS  # beyond this gap the force rounds to zero


@compiled
def contacts(position: np.ndarray, radii: np.ndarray, agents: int) -> tuple[np.ndarray, np.ndarray]:
    """Contact forces [solid, 2, copies] and contact counts [solid, copies].

    The first ``len(radii)`` entities are solid. The force is a spring on the softplus of the
    overlap.
    """
    solid, copies = len(radii), position.shape[2]
    force, touches = np.zeros((solid, 2, copies)), np.zeros((solid, copies))
    for one in range(min(agents, solid)):
        for other in range(one + 1, solid):
            reach = radii[one] + radii[other]
            for copy in range(copies):
                x = position[other, 0, copy] - position[one, 0, copy]
                y = position[other, 1, copy] - position[one, 1, copy]
                if x * x + y * y > (reach + CONTACT_RANGE) ** 2:
                    continue
                distance = np.sqrt(x * x + y * y)
                depth = reach - distance
                if depth < CONTACT_RANGE:
                    depth = CONTACT_SOFTNESS * np.log(1 + np.exp(depth / CONTACT_SOFTNESS))
                strength = CONTACT_STIFFNESS * depth / max(distance, 1e-12)
                for entity, push in ((one, -strength), (other, strength)):
                    force[entity, 0, copy] += push * x
                    force[entity, 1, copy] += push * y
                    touches[entity, copy] += distance < reach
    return force, touches


@compiled
def gaps(position: np.ndarray, agents: int) -> np.ndarray:
    """[landmarks, copies]: how far each landmark is from its nearest agent."""
    squares = np.empty((len(position) - agents, position.shape[2]))
    for landmark in range(agents, len(position)):
        least = squares[landmark - agents]
        for agent in range(agents):
            for copy in range(len(least)):
                x = position[landmark, 0, copy] - position[agent, 0, copy]
                y = position[landmark, 1, copy] - position[agent, 1, copy]
                square = x * x + y * y
                least[copy] = square if agent == 0 or square < least[copy] else least[copy]
    return np.sqrt(squares)


@compiled
def nearest(
    position: np.ndarray, agents: int, order: np.ndarray, count: int, radius: float
) -> np.ndarray:
    """Slots [agents, count, copies] of each agent's neighbours within ``radius``, nearest first.

    ``order`` [copies, candidates] lists the candidates sorted by x. The search moves outwards from
    the agent, and stops on each side once the gap in x rules out a nearer neighbour.
    """
    copies, candidates = order.shape
    slots, squares = np.empty((agents, count, copies), np.intp), np.empty(count)
    xs, ys = np.empty(candidates), np.empty(candidates)
    for copy in range(copies):
        for place in range(candidates):
            entity = order[copy, place]
            xs[place], ys[place] = position[entity, 0, copy], position[entity, 1, copy]
        for agent in range(agents):
            x, y, found = position[agent, 0, copy], position[agent, 1, copy], slots[agent, :, copy]
            for slot in range(count):
                found[slot], squares[slot] = EMPTY, radius * radius
            middle = np.searchsorted(xs, x)
            for step in (1, -1):
                place = middle - (step < 0)
                while 0 <= place < candidates and (xs[place] - x) ** 2 <= squares[-1]:
                    square = (xs[place] - x) ** 2 + (ys[place] - y) ** 2
                    slot = count
                    if order[copy, place] != agent:
                        while slot > 0 and square <= squares[slot - 1]:
                            if slot < count:
                                found[slot], squares[slot] = found[slot - 1], squares[slot - 1]
                            slot -= 1
                    if slot < count:
                        found[slot], squares[slot] = order[copy, place], square
                    place += step
    return slots


@compiled
def offsets(position: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """[agents, slots, 2, copies]: each slot's position relative to the agent; zero if empty."""
    agents, count, copies = slots.shape
    ways = np.zeros((agents, count, 2, copies))
    for agent in range(agents):
        for slot in range(count):
            for copy in range(copies):
                seen = slots[agent, slot, copy]
                if seen != EMPTY:
                    ways[agent, slot, 0, copy] = position[seen, 0, copy] - position[agent, 0, copy]
                    ways[agent, slot, 1, copy] = position[seen, 1, copy] - position[agent, 1, copy]
    return ways
