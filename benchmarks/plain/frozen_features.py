"""The script that a user would write: frozen timm features under a logistic regression.

python frozen_features.py train|predict FOLDER MODEL.joblib SIZE
"""

import sys
from pathlib import Path

import joblib
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader
from torchvision import transforms as T

job, folder, saved, size = sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
net = timm.create_model(
    "vit_small_patch14_dinov2.lvd142m", True, num_classes=0, img_size=size
).eval()
transform = T.Compose(
    [
        T.Resize((size, size)),
        T.ToTensor(),
        T.Normalize(*map(net.pretrained_cfg.get, ("mean", "std"))),
    ]
)
meshed = any(folder.rglob("*.off"))
if meshed:
    from pyrender_views import draw, pyrender, trimesh

    renderer = pyrender.OffscreenRenderer(224, 224)


def pictures(paths: list[Path]) -> torch.Tensor:
    if meshed:
        images = map(Image.fromarray, draw(trimesh.load(paths[0], process=False), renderer))
    else:
        images = (Image.open(path).convert("RGB") for path in paths)
    return torch.stack([transform(image) for image in images])


@torch.inference_mode()
def features(root: Path) -> tuple[torch.Tensor, list[str]]:
    paths = sorted(root.rglob("*.off" if meshed else "*.jpg"))
    workers = {} if meshed else {"num_workers": 2, "multiprocessing_context": "fork"}
    loader = DataLoader(paths, 1 if meshed else 32, collate_fn=pictures, **workers)
    rows = [net(batch).amax(0, keepdim=True) if meshed else net(batch) for batch in loader]
    return torch.cat(rows), [path.parent.name for path in paths]


if job == "train":
    head = LogisticRegression(max_iter=300).fit(*features(folder / "train"))
    joblib.dump(head, saved)
    print(f"accuracy {head.score(*features(folder / 'test')):.1%}")
else:
    Path(f"{saved}.csv").write_text("\n".join(joblib.load(saved).predict(features(folder)[0])))
