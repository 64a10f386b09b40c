package tickmesh

import "embed"

// sources is what `tickmesh new` copies from: the starter project, and each language's library.
//
//go:embed examples/starter/README.md examples/starter/web/*.* examples/starter/backend/main.js examples/starter/backend/package.json
//go:embed examples/starter/go/*.go examples/starter/c/*.* examples/starter/rust/Cargo.toml examples/starter/rust/src
//go:embed sdk/rules/c/tickmesh.h sdk/rules/rust/Cargo.toml sdk/rules/rust/src .cargo/config.toml LICENSE
//go:embed game/*.go game/guest/*.go game/gametest/*.go internal/wasm/abi/*.go internal/encoding/lenient/*.go
var sources embed.FS
