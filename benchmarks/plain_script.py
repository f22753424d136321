"""What a user would write to score some CSV files without cpfe_ray: sorted batches, and one AUC.

Its arguments are the model and a folder of files.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.metrics import roc_auc_score

BATCH_TEXTS = 1024


def main(name: str, folder: str) -> None:
    rows = pd.concat(map(pd.read_csv, sorted(Path(folder).glob("*/*.csv"))))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, use_kernels=False)
    model.to(device)
    texts = rows["text"].to_numpy()
    order, scores = np.argsort(rows["text"].str.len().to_numpy()), []
    with torch.inference_mode():
        for start in range(0, len(order), BATCH_TEXTS):
            some = texts[order[start : start + BATCH_TEXTS]].tolist()
            batch = tokenizer(some, truncation=True, padding=True, return_tensors="np")
            inputs = {key: torch.from_numpy(values).to(device) for key, values in batch.items()}
            scores.append(model(**inputs).logits.softmax(1)[:, 1])
    labels = rows["label"].to_numpy()[order]
    print(roc_auc_score(labels, torch.cat(scores).cpu().numpy()))


if __name__ == "__main__":
    main(*sys.argv[1:])
