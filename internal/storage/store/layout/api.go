package layout

// A Change is what an operator asks of the store.
type Change struct {
	// Streams is the number of journal streams, or 0 for at least one to each store node.
	Streams int `json:"streams,omitempty"`
	// Add and Remove name nodes of the embedded store.
	Add    []string `json:"add,omitempty"`
	Remove []string `json:"remove,omitempty"`
	// DeleteEnded lets ended matches go before their time, if the streams become too small for them.
	DeleteEnded bool `json:"delete_ended,omitempty"`
}

// Status is how the store stands.
type Status struct {
	// Nodes hold the embedded store, and Leaving still do.
	Nodes   []Node         `json:"nodes"`
	Leaving []string       `json:"leaving,omitempty"`
	Streams []StreamStatus `json:"streams"`
	// Journals is how many of the Streams hold journals.
	Journals int `json:"journal_streams"`
	// Settled says that the last change has been carried out.
	Settled bool `json:"settled"`
	// AtRisk are the failure domains whose loss would stop the store.
	AtRisk []string `json:"at_risk,omitempty"`
}

// StreamStatus is how a stream stands.
type StreamStatus struct {
	Name   string `json:"name"`
	Bytes  uint64 `json:"bytes"`
	Leader string `json:"leader,omitempty"`
	// Nodes have its replicas, and those Behind are away or catching up. It is moving to the Target, if there is one.
	Nodes  []string `json:"nodes,omitempty"`
	Behind []string `json:"behind,omitempty"`
	Target []string `json:"target,omitempty"`
}
