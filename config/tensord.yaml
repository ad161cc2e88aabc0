# tensord's config. Saving this file, or any file that it names, applies the change.
# Check it with: tensord --check --config FILE
# A line that starts with "#" and no space is a setting: the default, or an example where there is
# none. Relative paths start at this file's folder.

# error, warning, info or debug, which has a line for every request.
#log_level: info

listen:
  # Or off. An address other than loopback needs token_file or allow_anonymous.
  http: 127.0.0.1:8000
  # Or off.
  socket: /run/tensord/tensord.sock
  # Clients on TCP then send "Authorization: Bearer TOKEN".
  #token_file: token
  #allow_anonymous: false
  #shared_memory: false
  # Accept bundles from clients. A bundle is native code.
  #allow_push: false
  # /v2/health/ready then needs every model, not just one.
  #strict_readiness: false

cache:
  dir: /var/cache/tensord
  #max_size: 2GiB

# The default is the number of fast cores that the daemon may use.
#threads: 2

limits:
  # Weights, workspaces, state and buffers together. Unset, nothing is refused.
  #max_memory: 512MiB
  #max_request: 256MiB
  #max_buffered: 512MiB
  #max_tensor: 1GiB
  #max_queue: 128
  #max_iterations: 1000000
  #max_connections: 512
  #max_compile_jobs: 2
  #max_sequences: 1024
  #max_specialisations: 16
  #request_timeout: 30s
  #run_timeout: 1h
  #compile_timeout: 10m
  #sequence_timeout: 1m

vta:
  #config: vta_config.json

models:
  #classifier:
    #path: resnet18.onnx
    #target: auto
    #fallback: true
    #specialise: true
    #precision: fp32
    #shapes: [{input: [1, 3, 224, 224]}]
    #labels: imagenet.txt
    #check: {inputs: {input: cat.npy}, outputs: {output: cat.out.npy}, tolerance: 0.001}
    #keep_interface: false
    #priority: 100
    #idle_unload: 10m
    #batch: {max_size: 8, max_wait: 2ms}
  #camera:
    #path: yolov8n.onnx
    #task: {detect: yolov8, score: 0.4, iou: 0.45}
    #image: {fit: letterbox, channels: rgb, scale: 255}
  #voice:
    #path: silero_vad.onnx
    #state: {state: stateN}
  #chat:
    #path: smollm2/model.onnx
    #state: auto
    #max_positions: 8192
