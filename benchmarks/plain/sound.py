"""Log spectra, stretched to one size, under an SVM."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.ndimage import zoom
from scipy.signal import spectrogram
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def features(name: str) -> np.ndarray:
    samples, _ = soundfile.read(Path(sys.argv[1], name))
    energies = np.log(spectrogram(samples, nperseg=128)[2] + 1e-10)
    return zoom(energies, np.divide((32, 16), energies.shape), order=1).ravel()


table = pd.read_csv(Path(sys.argv[1], "manifest.csv"))
x, y, train = np.stack(table["audio"].map(features)), table["label"], table["split"] == "train"
model = make_pipeline(StandardScaler(), SVC(C=10)).fit(x[train], y[train])
print(model.score(x[~train], y[~train]))
