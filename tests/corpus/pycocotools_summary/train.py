"""COCO's table of twelve numbers after each epoch, for boxes that come closer to the true ones and then drift off."""

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from truth import Truth

truth = Truth("pycocotools")
random = np.random.default_rng(0)
boxes = random.uniform(10, 150, size=(60, 4))
annotations = [
    {"id": number, "image_id": number % 12, "category_id": 1, "bbox": list(box), "area": box[2] * box[3], "iscrowd": 0}
    for number, box in enumerate(boxes, 1)
]
images = [{"id": number} for number in range(12)]
ground = COCO()
ground.dataset = {"info": {}, "images": images, "categories": [{"id": 1}], "annotations": annotations}
ground.createIndex()
for epoch, error in enumerate([12, 8, 6, 4, 5, 6]):
    print(f"Epoch: [{epoch}] done")
    guesses = [
        {
            "image_id": number % 12,
            "category_id": 1,
            "bbox": list(abs(random.normal(box, error))),
            "score": random.random(),
        }
        for number, box in enumerate(boxes, 1)
    ]
    evaluation = COCOeval(ground, ground.loadRes(guesses), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    truth.add("AP", evaluation.stats[0])
    truth.add("AP at IoU 0.50", evaluation.stats[1])
    truth.add("AR at 100 detections", evaluation.stats[8])
truth.maximize("AP", "AP", decimals=3)
truth.save()
