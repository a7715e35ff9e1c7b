"""Prints the CPU seconds per frame of OWL-ViT in `transformers`: python owlvit.py VIDEO PROMPT."""

import sys
import time

import cv2
import torch
from transformers import OwlViTForObjectDetection, OwlViTProcessor

MODEL_NAME = "google/owlvit-base-patch32"
REVISION = "cbc355fb364588351c5d51c7f74465e8e7ec6f72"
FRAME_COUNT = 4  # every frame costs the same


def main(video, prompt):
    torch.set_num_threads(1)
    processor = OwlViTProcessor.from_pretrained(MODEL_NAME, revision=REVISION)
    model = OwlViTForObjectDetection.from_pretrained(MODEL_NAME, revision=REVISION).eval()
    texts, capture, seconds = [f"a photo of a {prompt}"], cv2.VideoCapture(video), []
    for _ in range(FRAME_COUNT):
        start = time.process_time()
        image = cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB)
        with torch.inference_mode():
            model(**processor(text=[texts], images=image, return_tensors="pt"))
        seconds.append(time.process_time() - start)
    print(min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
