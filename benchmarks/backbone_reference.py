"""Records what timm and transformers give for a made-up image, for tests/model/test_backbones.py to compare with.

PEERS/bin/python -m benchmarks.backbone_reference
"""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent.parent / "tests/model/backbone_outputs.json"
HEIGHT, WIDTH, KEPT = 112, 168, 24


def image():
    """Smooth stripes, from 0 to 255."""
    y, x, channel = np.ogrid[:HEIGHT, :WIDTH, :3]
    return (127.5 + 127.5 * np.sin(y / (5 + channel) + 3 * np.cos(x / (17 - 4 * channel)))).astype(np.float32)


def main():
    import timm
    import torch
    import transformers

    pixels = (image() / 255 - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    x, outputs = torch.from_numpy(pixels).permute(2, 0, 1)[None], {}
    sources = {
        "mobilenetv3_small": "mobilenetv3_small_100.lamb_in1k",
        "mobilenetv3_large": "mobilenetv3_large_100.ra_in1k",
        "resnet18": "resnet18.a1_in1k",
    }
    with torch.inference_mode():
        for name, source in sources.items():
            model = timm.create_model(source, pretrained=True, num_classes=0).eval()
            outputs[name] = {"average": model.forward_features(x).mean((2, 3))}
            outputs[name] |= {"summary": model(x)} if "mobilenet" in name else {}
        tokens = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()(x).last_hidden_state
        outputs["dinov2_small"] = {"average": tokens[:, 1:].mean(1), "summary": tokens[:, 0]}
    # The strongest features, since most of a ResNet's are zero.
    kept = {
        name: {
            pool: {int(at): round(float(y[0, at]), 4) for at in y[0].topk(KEPT).indices} for pool, y in pools.items()
        }
        for name, pools in outputs.items()
    }
    RECORDED.write_text(json.dumps(kept) + "\n")


if __name__ == "__main__":
    main()
