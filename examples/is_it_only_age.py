"""Does the model hear anything beyond age and sex?

Usage: python is_it_only_age.py CORPUS_FOLDER_OR_MANIFEST
"""

import sys

import pdembed

data = pdembed.extract(sys.argv[1], "voices.h5")

# The findings include the AUROC among matched pairs, and what the voice adds to age and sex.
print(pdembed.cross_evaluate(pdembed.HeadClassifier(), data, over=["age", "sex"]), end="\n\n")

adjusted = pdembed.cross_evaluate(pdembed.HeadClassifier(adjust=["age", "sex"]), data)
print("A head that is trained not to use them has an AUROC of", adjusted.auroc)
