//go:build tickmesh_unfenced

package machine

// This build lets two owners write one zone. It exists to show that the fault suite notices.
const fencing = false
