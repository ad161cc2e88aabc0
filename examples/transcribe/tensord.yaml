models:
  encoder:
    path: model/onnx/encoder_model.onnx
    shapes: [{input_features: [1, 80, 3000]}]
  decoder:
    path: model/onnx/decoder_model_merged.onnx
    state: auto
