"""Reading and writing the files of Paddle and ONNX."""
