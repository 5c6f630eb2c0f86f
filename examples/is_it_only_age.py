"""Does the model hear anything beyond age and sex?

Usage: python is_it_only_age.py CORPUS_FOLDER_OR_MANIFEST
"""

import sys

import pdembed

data = pdembed.extract(sys.argv[1], "voices.h5")
data = data[data.meta[["age", "sex", "label"]].notna().all(axis=1)]
demographics = data.meta.assign(female=data.meta["sex"] == "F")[["age", "female"]]

# The same head on the same folds; the first result includes the AUROC among matched pairs.
voice = pdembed.cross_evaluate(pdembed.HeadClassifier(), data)
age_and_sex = pdembed.cross_evaluate(pdembed.HeadClassifier(), data.with_features(demographics))

print(voice, end="\n\n")
print("The voice against age and sex alone:", pdembed.compare(voice, age_and_sex), sep="\n")
