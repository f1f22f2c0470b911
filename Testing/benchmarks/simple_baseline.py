"""What a network has to beat: a logistic regression on liver brightness and organ sizes.

python Testing/benchmarks/simple_baseline.py TRAIN_COHORT TEST_COHORT

Every case needs a stage and a mask with both liver and spleen.
"""

import argparse

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from merit_staging.read.case import read_case
from merit_staging.read.cohort import read_cohort


def features(case):
    """Liver brightness (raw, z-scored on its largest slice, over the spleen's), and both volumes."""
    scan, segmentation = read_case(case)
    liver, spleen = (segmentation.labels == segmentation.label(organ) for organ in ("liver", "spleen"))
    middle = np.count_nonzero(liver, axis=(1, 2)).argmax()
    section, brightness = scan.voxels[middle], scan.voxels[liver].mean()
    z_score = (section[liver[middle]].mean() - section.mean()) / section.std()
    volumes_mm3 = [np.count_nonzero(organ) * np.prod(scan.spacing_mm) for organ in (liver, spleen)]
    return [z_score, *np.log([brightness, brightness / scan.voxels[spleen].mean(), *volumes_mm3])]


def table(path):
    cases = read_cohort(path).cases
    return np.array([features(case) for case in cases]), np.array([case.stage - 1 for case in cases])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    paths = parser.parse_args()
    (train, train_stages), (test, test_stages) = table(paths.train), table(paths.test)
    for endpoint, lowest in ((">=S2", 1), (">=S3", 2), ("S4", 3)):
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(train, train_stages >= lowest)
        print(f"{endpoint}: AUC {roc_auc_score(test_stages >= lowest, model.decision_function(test)):.3f}")
