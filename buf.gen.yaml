version: v2
plugins:
  - local: protoc-gen-go
    out: proto
    opt: paths=source_relative
  - local: protoc-gen-go-vtproto
    out: proto
    opt: [paths=source_relative, features=marshal+unmarshal+unmarshal_unsafe+size+equal]
  - local: web/node_modules/.bin/protoc-gen-es
    out: web/src/gen
    opt: [target=ts, import_extension=js]
    types: [tickmesh.v1.Up, tickmesh.v1.Down, tickmesh.v1.Update, tickmesh.v1.MeshUp, tickmesh.v1.MeshDown, tickmesh.v1.Direct]
