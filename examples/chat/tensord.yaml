limits:
  sequence_timeout: 10m # people take their time over a question
models:
  chat:
    path: model/model.onnx
    state: auto
    max_positions: 8192 # what SmolLM2 was trained for
