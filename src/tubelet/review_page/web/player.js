// Plays the video. Each frame is copied to a canvas when its index becomes known, so that the image
// and its boxes always change together.

import { findFrameAt, findNearestFrame, getSeekTime, lastFrame, times } from "review/clock.js";
import { $, Observable } from "review/dom.js";
import { clamp } from "review/math.js";

const [video, image] = [$("#video"), $("#image")];

class Player extends Observable {
  video = video;
  frame = 0; // the displayed frame
  #targetFrame = 0; // the frame that the user requested
  #seekFrame; // the frame of the latest seek

  constructor() {
    super();
    const onFrame = (_, { mediaTime }) => {
      if (this.isPlaying && !video.seeking) this.#targetFrame = findNearestFrame(mediaTime);
      this.#displayFrame(findNearestFrame(mediaTime));
      video.requestVideoFrameCallback(onFrame);
    };
    video.requestVideoFrameCallback(onFrame);
    video.onloadeddata = () => this.#seek();
    video.onseeked = () => {
      if (this.#seekFrame !== this.#targetFrame && !this.isPlaying) this.#seek();
    };
    video.onplay = () => this.notifyChange();
    // The video may have advanced by a frame, so return to the displayed one.
    video.onpause = () => {
      this.seekTo(video.ended ? lastFrame : this.#targetFrame);
      this.notifyChange();
    };
  }

  get isPlaying() {
    return !video.paused;
  }

  get targetFrame() {
    return this.#targetFrame;
  }

  seekTo(frame) {
    this.#targetFrame = clamp(Math.round(frame), 0, lastFrame);
    // One seek at a time: a new one would cancel the last, and scrubbing would display nothing.
    if (!video.seeking || this.isPlaying) this.#seek();
  }

  pauseAt(frame) {
    video.pause();
    this.seekTo(frame);
  }

  stepFrames(count) {
    this.pauseAt(this.#targetFrame + count);
  }

  skipSeconds(seconds) {
    const frame = findFrameAt(times[this.#targetFrame] + seconds + 1e-3);
    this.seekTo(frame === this.#targetFrame ? frame + Math.sign(seconds) : frame);
  }

  togglePlayback() {
    if (this.isPlaying) return video.pause();
    if (this.#targetFrame === lastFrame) this.#targetFrame = 0;
    if (this.#seekFrame !== this.#targetFrame) this.#seek();
    video.play().catch(() => {}); // A pause before playback starts rejects the promise.
  }

  #seek() {
    this.#seekFrame = this.#targetFrame;
    video.currentTime = getSeekTime(this.#targetFrame);
  }

  #displayFrame(frame) {
    const { videoWidth: width, videoHeight: height } = video;
    if (image.width !== width || image.height !== height) Object.assign(image, { width, height });
    image.getContext("2d", { alpha: false }).drawImage(video, 0, 0, width, height);
    this.frame = image.dataset.frame = frame;
    this.notifyChange();
  }
}

export const player = new Player();
