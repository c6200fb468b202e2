"""TF-IDF and logistic regression on the reviews, as a scikit-learn user would write it."""

import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

table = pd.read_csv(sys.argv[1])
texts = table["Title"].fillna("") + " " + table["Review Text"].fillna("")
train = table["split"] == "train"
terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
model = make_pipeline(terms, LogisticRegression(alpha=0.1)).fit(texts[train], table["label"][train])
print(roc_auc_score(table["label"][~train], model.predict_proba(texts[~train])[:, 1]))
