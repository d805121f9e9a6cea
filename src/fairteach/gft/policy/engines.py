"""Two engines that run an episode of Algorithm 1, behind one interface.

`TorchEngine` is the algorithm in plain PyTorch, for any student that gives one logit per row: read
it first. `KernelEngine` does the same for a linear student in one compiled function, much faster.
A test holds the two to the same results.
"""

import copy
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fairteach.fit.students import Versions
from fairteach.gft.policy.estimators import Draws, Outcome, pick
from fairteach.gft.settings import SgdSettings
from fairteach.gft.students import NetworkStudent, Steps, TensorVersions
from fairteach.metrics.criteria import STRATA, SUMMED, Criterion
from fairteach.training.device import CPU, Compute

F32 = np.float32
ZERO = F32(0)
ONE = F32(1)
jit = njit(fastmath=True, error_model="numpy", inline="always")


class TorchEngine:
    """Runs Algorithm 1 in PyTorch, on any device."""

    def __init__(
        self,
        versions: TensorVersions,
        settings: SgdSettings,
        criterion: Criterion,
        compute: Compute = CPU,
    ) -> None:
        self.versions = versions
        self.settings = settings
        self.compute = compute
        self.strata = torch.tensor(STRATA[criterion], dtype=torch.float32, device=versions.device)
        self.summed = criterion == SUMMED

    def teach(
        self, network: nn.Module, policy: nn.Sequential, draws: Draws, *, scored: bool = True
    ) -> Outcome:
        """Train `network` in place for one episode. If `scored`, also add up ∇ log π."""
        student = NetworkStudent(network, self.settings, self.compute)
        policy = copy.deepcopy(policy).requires_grad_(scored)
        policy.zero_grad()  # each step's `backward` adds to the gradient
        choices = []
        for epoch in student.epochs():
            batches, uniforms = draws.epoch(epoch, self.versions.device)
            choices.append(self.steps(student, policy, batches, uniforms))
        score = [part.grad.cpu().numpy() for part in policy.parameters() if part.grad is not None]
        return Outcome(score, torch.stack(choices).cpu().numpy())

    def steps(
        self, student: NetworkStudent, policy: nn.Module, batches: Tensor, uniforms: Tensor
    ) -> Tensor:
        """Run the loop of Algorithm 1, and count the choices by [group, label, version]."""
        versions = self.versions
        n_groups = versions.n_groups
        choices = batches.new_zeros(n_groups * 2 * n_groups)
        for rows, uniform in student.through(batches, uniforms):
            # Line 4: a minibatch.
            y = versions.label[rows]
            a = versions.group[rows]

            # Line 6: the student's state on the real rows.
            logit = student.predict(versions.show(rows, a))[:, 0]
            state = self.state(logit, y, a)

            # Line 7: the policy picks a version of each row.
            log_pi = policy(state).log_softmax(1)
            action = pick(log_pi.exp(), uniform)
            if log_pi.requires_grad:
                log_pi.gather(1, action[:, None]).sum().backward()
            cell = (a * 2 + y) * n_groups + action
            choices.index_add_(0, cell, torch.ones_like(action))

            # Line 8: the student takes a step on those versions.
            student.learn(versions.show(rows, action), y)
        return choices.view(n_groups, 2, n_groups)

    def state(self, logit: Tensor, y: Tensor, a: Tensor) -> Tensor:
        """Build each row's state, Eq. 11: label, group, cross-entropy and the batch's gap."""
        loss = F.binary_cross_entropy_with_logits(logit, y.float(), reduction="none")
        groups = F.one_hot(a, self.versions.n_groups).float()
        gap = self._batch_gap(logit > 0, y, groups)
        return torch.column_stack([y, groups, loss, gap.expand(len(y))])

    def _batch_gap(self, predictions: Tensor, y: Tensor, groups: Tensor) -> Tensor:
        """Measure the gap on one batch. A group with no row in a stratum is left out of it."""
        members = self.strata[:, y]
        rates = (members * predictions) @ groups / (members @ groups)
        highest = rates.nan_to_num(0).amax(1)
        lowest = rates.nan_to_num(1).amin(1)
        spreads = (highest - lowest).clamp_min(0)
        return spreads.sum() if self.summed else spreads.max()


def by_policy(
    student: NetworkStudent, versions: TensorVersions, policy: nn.Sequential, criterion: Criterion
) -> Steps:
    """Return the steps of Algorithm 1 for `student`, under a policy that no longer learns."""
    engine = TorchEngine(versions, student.settings, criterion, student.compute)
    fixed = copy.deepcopy(policy).requires_grad_(False).to(versions.device)
    return partial(engine.steps, student, fixed)


class KernelEngine:
    """Runs Algorithm 1 for a linear student in the compiled kernel, on a CPU."""

    def __init__(self, versions: Versions, settings: SgdSettings, criterion: Criterion) -> None:
        self.versions = np.ascontiguousarray(versions.features, np.float32)
        self.label = np.array(versions.label, np.int8)
        self.group = np.array(versions.group, np.int8)
        self.settings = settings
        self.strata = STRATA[criterion].astype(np.float32)
        self.summed = criterion == SUMMED

    def teach(
        self, student: nn.Linear, policy: nn.Sequential, draws: Draws, *, scored: bool = True
    ) -> Outcome:
        """Train `student` in place for one episode. If `scored`, also add up ∇ log π."""
        _, n_groups, n_features = self.versions.shape
        weights = parameters_to_vector(student.parameters()).detach().numpy()
        layers = tuple(parameter.detach().numpy() for parameter in policy.parameters())
        score = tuple(np.zeros_like(layer) for layer in layers)
        choices = np.zeros((self.settings.epochs, n_groups, 2, n_groups), np.int64)
        batch_size = draws.batches.shape[1]
        episode = compile_episode(batch_size, n_features, n_groups, hidden=len(layers[0]))
        episode(
            self.versions,
            self.label,
            self.group,
            self.strata,
            self.summed,
            draws.batches.astype(np.uint32),  # a signed index is checked for wrapping around
            draws.order,
            draws.uniforms,
            np.array(self.settings.epoch_rates, np.float32),
            np.float32(self.settings.momentum),
            weights,
            layers,
            scored,
            score,
            choices,
        )
        vector_to_parameters(torch.from_numpy(weights), student.parameters())
        return Outcome(list(score) if scored else [], choices)


@jit
def exp_minus(t: np.float32) -> np.float32:
    """Compute exp(-t) for t ≥ 0, to single precision. Unlike libm's, it vectorises."""
    t = min(t, F32(80))
    halvings = np.int32(t * F32(1.442695041) + F32(0.5))
    r = F32(halvings) * F32(0.693147181) - t
    series = F32(1 / 24) + r * (F32(1 / 120) + r * F32(1 / 720))
    series = ONE + r * (ONE + r * (F32(1 / 2) + r * (F32(1 / 6) + r * series)))
    return series * np.int32((127 - halvings) << 23).view(np.float32)


@jit
def log1p(t: np.float32) -> np.float32:
    """Compute log(1 + t) for 0 ≤ t ≤ 1, as 2 artanh(t / (2 + t))."""
    s = t / (F32(2) + t)
    q = s * s
    series = F32(2 / 7) + q * (F32(2 / 9) + q * F32(2 / 11))
    return s * (F32(2) + q * (F32(2 / 3) + q * (F32(2 / 5) + q * series)))


@cache
def compile_episode(slots: int, features: int, groups: int, hidden: int) -> Callable[..., None]:
    """Compile the episode for these sizes. numba keeps the machine code on disk.

    Every array has the batch's slots as its last axis, and every inner loop runs along it, so that
    it becomes SIMD instructions. The sizes are compile-time constants.

    The arguments are the rows in a batch, the student's features, the groups, and the policy's
    hidden units. In the loops, `i` is a slot of the batch, `j` a feature, `k` a version, `a` a
    group, `n` a hidden unit and `s` a line of the state.
    """
    states = groups + 3
    loss_line = groups + 1
    gap_line = groups + 2

    def episode(
        versions: np.ndarray,
        label: np.ndarray,
        group: np.ndarray,
        strata: np.ndarray,
        summed: bool,
        batches: np.ndarray,
        order: np.ndarray,
        uniforms: np.ndarray,
        rates: np.ndarray,
        momentum: np.float32,
        student: np.ndarray,
        policy: tuple[np.ndarray, ...],
        scored: bool,
        score: tuple[np.ndarray, ...],
        choices: np.ndarray,
    ) -> None:
        """Update `student` (weights, then bias), and fill `choices` and, if `scored`, `score`."""
        w1, b1, w2, b2 = policy

        # Each row is copied once, into its batch.
        x = np.empty((len(batches), groups, features, slots), F32)
        known = np.zeros((len(batches), 1 + groups, slots), F32)  # label, one-hot group
        for b in range(len(batches)):
            for i in range(slots):
                row = batches[b, i]
                known[b, 0, i] = label[row]
                known[b, 1 + group[row], i] = ONE
            for k in range(groups):
                for j in range(features):
                    for i in range(slots):  # innermost, so that the rows are fetched together
                        x[b, k, j, i] = versions[batches[b, i], k, j]

        theta = student.copy()
        velocity = np.zeros(features + 1, F32)
        logit = np.empty((groups, slots), F32)
        state = np.empty((states, slots), F32)
        prediction = np.empty(slots, F32)
        residual = np.empty(slots, F32)
        h = np.empty((hidden, slots), F32)
        pi = np.empty((groups, slots), F32)
        action = np.empty((groups, slots), F32)
        d_logit = np.empty((groups, slots), F32)
        # Sums are kept per slot, and added across slots only at the end of an epoch.
        d_w1 = np.empty((hidden, states + 1, slots), F32)
        d_w2 = np.empty((hidden + 1, groups, slots), F32)
        shown = np.empty((groups, 2, groups, slots), F32)

        for epoch in range(len(order)):
            d_w1[:] = 0
            d_w2[:] = 0
            shown[:] = 0
            for step in range(order.shape[1]):
                b = order[epoch, step]

                # The student's logit on every version.
                for k in range(groups):
                    for i in range(slots):
                        logit[k, i] = theta[features]
                    for j in range(features):
                        weight = theta[j]
                        for i in range(slots):
                            logit[k, i] += weight * x[b, k, j, i]

                # Eq. 11: label, group, cross-entropy on the real row, gap on the real batch.
                for s in range(1 + groups):
                    for i in range(slots):
                        state[s, i] = known[b, s, i]
                for i in range(slots):
                    real = ZERO
                    for k in range(groups):
                        real += state[1 + k, i] * logit[k, i]
                    prediction[i] = ONE if real > 0 else ZERO
                    loss = max(real, ZERO) - real * state[0, i] + log1p(exp_minus(abs(real)))
                    state[loss_line, i] = loss
                gap = ZERO
                for stratum in range(len(strata)):
                    takes_label_0 = strata[stratum, 0]
                    takes_label_1 = strata[stratum, 1]
                    lowest = ONE
                    highest = ZERO
                    for k in range(groups):
                        size = ZERO
                        hits = ZERO
                        for i in range(slots):
                            in_stratum = takes_label_1 if state[0, i] else takes_label_0
                            member = state[1 + k, i] * in_stratum
                            size += member
                            hits += member * prediction[i]
                        if size > 0:
                            lowest = min(lowest, hits / size)
                            highest = max(highest, hits / size)
                    spread = max(highest - lowest, ZERO)
                    gap = gap + spread if summed else max(gap, spread)
                for i in range(slots):
                    state[gap_line, i] = gap

                # The policy's logits.
                for n in range(hidden):
                    for i in range(slots):
                        total = b1[n]
                        for s in range(states):
                            total += w1[n, s] * state[s, i]
                        h[n, i] = max(total, ZERO)
                for k in range(groups):
                    for i in range(slots):
                        total = b2[k]
                        for n in range(hidden):
                            total += w2[k, n] * h[n, i]
                        pi[k, i] = total

                # A one-hot action from their softmax. `d_logit` is ∂ log π(action) / ∂ logits.
                for i in range(slots):
                    top = pi[0, i]
                    total = ZERO
                    for k in range(1, groups):
                        top = max(top, pi[k, i])
                    for k in range(groups):
                        pi[k, i] = exp_minus(top - pi[k, i])
                        total += pi[k, i]
                    for k in range(groups):
                        pi[k, i] /= total
                for i in range(slots):
                    left = uniforms[epoch, step, i]
                    unchosen = ONE
                    for k in range(groups):
                        left -= pi[k, i]
                        chosen = unchosen if (left < 0) | (k == groups - 1) else ZERO
                        unchosen -= chosen
                        action[k, i] = chosen
                for k in range(groups):
                    for i in range(slots):
                        d_logit[k, i] = action[k, i] - pi[k, i]

                # Back through the policy. The last line of each layer is its bias.
                for n in range(hidden if scored else 0):
                    for i in range(slots):
                        back = ZERO
                        for k in range(groups):
                            back += w2[k, n] * d_logit[k, i]
                            d_w2[n, k, i] += d_logit[k, i] * h[n, i]
                        back = back if h[n, i] > 0 else ZERO
                        for s in range(states):
                            d_w1[n, s, i] += back * state[s, i]
                        d_w1[n, states, i] += back
                for k in range(groups):
                    for i in range(slots):
                        d_w2[hidden, k, i] += d_logit[k, i]
                    for a in range(groups):
                        for i in range(slots):
                            seen = action[k, i] * state[1 + a, i]
                            shown[a, 0, k, i] += seen * (ONE - state[0, i])
                            shown[a, 1, k, i] += seen * state[0, i]

                # One step of momentum SGD on the chosen versions.
                bias_gradient = ZERO
                for i in range(slots):
                    z = ZERO
                    for k in range(groups):
                        z += action[k, i] * logit[k, i]
                    e = exp_minus(abs(z))
                    sigmoid = (ONE if z > 0 else e) / (ONE + e)
                    residual[i] = (sigmoid - state[0, i]) / F32(slots)
                    bias_gradient += residual[i]
                for k in range(groups):
                    for i in range(slots):
                        action[k, i] *= residual[i]
                for j in range(features):
                    gradient = ZERO
                    for i in range(slots):
                        for k in range(groups):
                            gradient += action[k, i] * x[b, k, j, i]
                    velocity[j] = momentum * velocity[j] + gradient
                velocity[features] = momentum * velocity[features] + bias_gradient
                for j in range(features + 1):
                    theta[j] -= rates[epoch] * velocity[j]

            for n in range(hidden):
                for s in range(states):
                    score[0][n, s] += d_w1[n, s].sum()
                score[1][n] += d_w1[n, states].sum()
            for k in range(groups):
                for n in range(hidden):
                    score[2][k, n] += d_w2[n, k].sum()
                score[3][k] += d_w2[hidden, k].sum()
                for a in range(groups):
                    for y in range(2):
                        choices[epoch, a, y, k] = shown[a, y, k].sum()
        for j in range(features + 1):
            student[j] = theta[j]

    # The name gives each size its own cache files. numba does not lock an index that jobs share.
    episode.__qualname__ = f"episode_{slots}_{features}_{groups}_{hidden}"
    return njit(fastmath=True, error_model="numpy", cache=True)(episode)
