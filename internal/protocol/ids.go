package protocol

// Epoch numbers the owners that a zone has had, from 1. It rises with each takeover or handover, and
// the journal refuses the records of an earlier epoch.
type Epoch uint32

// Ticket numbers the players who have been given a seat in a zone, from 1. A seat is given out
// again after its player has left, but a ticket never is.
type Ticket uint32
