"""Inference backends: OpenVINO on the CPU and ONNX Runtime on CUDA."""
