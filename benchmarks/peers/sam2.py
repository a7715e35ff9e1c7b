"""SAM 2.1 tiny's video predictor in `transformers`, prompted with boxes on the first frame.

Runs in the peers' environment: `python sam2.py INPUT.npz OUTPUT.npy`. The input has `frames`,
`boxes` and `ids`; the output is an id image for each frame. Prints the seconds of wall-clock and
CPU time that propagation took, without loading or preprocessing.
"""

import os
import sys
import time

import numpy as np
import torch
from transformers import Sam2VideoModel, Sam2VideoProcessor

CHECKPOINT = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"


def main(input_path, output_path):
    torch.set_num_threads(os.process_cpu_count())
    frames, boxes, ids = (np.load(input_path)[name] for name in ("frames", "boxes", "ids"))
    model = Sam2VideoModel.from_pretrained(CHECKPOINT, revision=REVISION).eval()
    processor = Sam2VideoProcessor.from_pretrained(CHECKPOINT, revision=REVISION)
    session = processor.init_video_session(video=list(frames))
    processor.add_inputs_to_inference_session(
        session, 0, ids.tolist(), input_boxes=[boxes.tolist()]
    )
    start, cpu_start, images = time.perf_counter(), time.process_time(), []
    with torch.inference_mode():
        for output in model.propagate_in_video_iterator(session, start_frame_idx=0):
            size = [list(frames.shape[1:3])]
            (logits,) = processor.post_process_masks([output.pred_masks], size, binarize=False)
            best, index = logits[:, 0].max(dim=0)
            images.append(np.where(best.numpy() > 0, ids[index.numpy()], 0))
    print(time.perf_counter() - start, time.process_time() - cpu_start)
    np.save(output_path, np.array(images, np.uint8))


if __name__ == "__main__":
    main(*sys.argv[1:])
