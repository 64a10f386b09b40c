package game

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tickmesh/tickmesh/internal/encoding/lenient"
)

// DecodeOptions fills the struct that v points to from the options, and leaves the fields that they do
// not mention unchanged. An unknown field is an error that names it. An integer may be written as 4.0,
// and a 64-bit one also as a string of digits. [] and {} are interchangeable.
func (s Setup) DecodeOptions(v any) error {
	text := bytes.TrimSpace(s.Options)
	if len(text) == 0 {
		return nil
	}
	err := lenient.Decode(text, v)
	var wrong *json.UnmarshalTypeError
	switch {
	case errors.As(err, &wrong) && wrong.Field == "":
		return fmt.Errorf("options: got a JSON %s, want an object", wrong.Value)
	case errors.As(err, &wrong):
		return fmt.Errorf("options: %q is a JSON %s, want %s", wrong.Field, wrong.Value, wrong.Type)
	case err != nil:
		return fmt.Errorf("options: %w", err)
	}
	return nil
}
