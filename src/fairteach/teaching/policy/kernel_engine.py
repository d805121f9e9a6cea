"""The fused kernel behind the same interface as the PyTorch engine."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fairteach.metrics.classification import STRATA, SUMMED, Criterion
from fairteach.teaching.policy.episode import Draws, Outcome
from fairteach.teaching.policy.kernel import compile_episode
from fairteach.teaching.settings import SgdSettings
from fairteach.teaching.versions import Versions


class KernelEngine:
    def __init__(self, versions: Versions, settings: SgdSettings, criterion: Criterion) -> None:
        self.versions = np.ascontiguousarray(versions.features, np.float32)
        self.label, self.group = (
            np.array(versions.label, np.int8),
            np.array(versions.group, np.int8),
        )
        self.settings, self.strata = settings, STRATA[criterion].astype(np.float32)
        self.summed = criterion == SUMMED

    def teach(
        self, student: nn.Linear, policy: nn.Sequential, draws: Draws, *, scored: bool = True
    ) -> Outcome:
        """Train `student` in place for one episode."""
        _, n_groups, n_features = self.versions.shape
        weights = parameters_to_vector(student.parameters()).detach().numpy()
        layers = tuple(parameter.detach().numpy() for parameter in policy.parameters())
        score = tuple(np.zeros_like(layer) for layer in layers)
        choices = np.zeros((self.settings.epochs, n_groups, 2, n_groups), np.int64)
        episode = compile_episode(draws.batches.shape[1], n_features, n_groups, len(layers[0]))
        episode(
            self.versions,
            self.label,
            self.group,
            self.strata,
            self.summed,
            draws.batches,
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
