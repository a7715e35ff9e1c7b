"""Keyframe selection and box propagation by optical flow."""
