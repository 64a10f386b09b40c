version: v2
plugins:
  - local: protoc-gen-go
    out: proto
    opt: paths=source_relative
  - local: protoc-gen-go-vtproto
    out: proto
    opt: [paths=source_relative, features=marshal+unmarshal+unmarshal_unsafe+size+equal]
