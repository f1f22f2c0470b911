"""Concatenation of the views at the input (Feichtenhofer et al. 2016), with the entropy of a plain softmax."""

from merit_training.experiments.classifier import Stacked
from merit_training.experiments.rivals import Rival

RIVALS = [Rival("Concat, softmax entropy", Stacked, ("uncertainty", "ood", "multiview"), 11)]
