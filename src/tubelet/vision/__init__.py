"""Stateless image operations: crops, optical flow, shot detection and descriptors."""
