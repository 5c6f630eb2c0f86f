"""Which layer should a head read, and how good is a head that must choose for itself?

Usage: python which_layer.py CORPUS_FOLDER_OR_MANIFEST
"""

import sys

from sklearn.model_selection import GridSearchCV, cross_val_score

import pdembed

data = pdembed.extract(sys.argv[1], "voices.h5")
folds = pdembed.SpeakerKFold(5)
search = GridSearchCV(
    pdembed.HeadClassifier(), {"layers": data.layers}, scoring="roc_auc", cv=folds
)

search.fit(data, data.y)
for layer, auroc in zip(data.layers, search.cv_results_["mean_test_score"], strict=True):
    print(f"layer {layer:2}: AUROC {auroc:.2f}")

# The best line above was chosen on the speakers that score it, so it is too high to report.
nested = cross_val_score(search, data, data.y, scoring="roc_auc", cv=folds)
print(f"Choosing the layer within each training fold: AUROC {nested.mean():.2f}")
