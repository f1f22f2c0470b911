"""The simulated patient with cirrhosis that `merit demo` stages.

Staging bundles its scan and mask, as `write_patient` writes them, so that the demo needs no simulator.
"""

from merit_training.simulate.patient import Patient, simulate_patient

_SEED = 703  # the demo model saw no patient of this seed


def demo_patient() -> Patient:
    return simulate_patient(_SEED, stage=3)
