package store

import (
	"encoding/json"
	"strings"
	"unicode"
)

const (
	// ownerMark is on both sides of a backend's name, before the name that it gave a consumer: ~billing~results.
	ownerMark = "~"
	// maxConsumerName is NATS's limit, and includes the owner.
	maxConsumerName = 255
)

// An owner is a backend's name. The consumers of the backend without one are stored under their own names.
type owner string

func (o owner) prefix() string {
	if o == "" {
		return ""
	}
	return ownerMark + string(o) + ownerMark
}

// stored returns the name that JetStream has for one of the owner's consumers.
func (o owner) stored(name string) (string, error) {
	longest := maxConsumerName - len(o.prefix())
	if name == "" || len(name) > longest || strings.HasPrefix(name, ownerMark) ||
		strings.ContainsAny(name, `.*>/\`) || strings.ContainsFunc(name, unicode.IsSpace) {
		return "", invalid(`a consumer's name has 1 to %d bytes, without spaces or any of . * > / \, and does not begin with %s`, longest, ownerMark)
	}
	return o.prefix() + name, nil
}

// given is the reverse of stored. It reports whether the consumer is the owner's.
func (o owner) given(stored string) (string, bool) {
	name, ok := strings.CutPrefix(stored, o.prefix())
	return name, ok && !strings.HasPrefix(name, ownerMark)
}

// show puts the given names into a consumer's info.
func (o owner) show(info object) {
	for _, key := range []string{"name", "durable_name"} {
		if info[key] != nil {
			name, _ := o.given(jsonField[string](info, key))
			info[key] = raw(name)
		}
	}
	if config := jsonField[object](info, "config"); config != nil {
		o.show(config)
		info["config"] = raw(config)
	}
}

// filter returns the owner's among names or infos, with their given names.
func (o owner) filter(items []json.RawMessage) (own []json.RawMessage) {
	for _, item := range items {
		var stored string
		var info object
		if json.Unmarshal(item, &info) == nil {
			stored = jsonField[string](info, "name")
		} else if json.Unmarshal(item, &stored) != nil {
			continue
		}
		switch name, ok := o.given(stored); {
		case !ok:
		case info == nil:
			own = append(own, raw(name))
		default:
			o.show(info)
			own = append(own, raw(info))
		}
	}
	return own
}

// An object is a reply of JetStream's. It keeps the fields that this version does not know.
type object map[string]json.RawMessage

// jsonField returns the zero value if the key is missing, or has another type.
func jsonField[T any](o object, key string) (value T) {
	_ = json.Unmarshal(o[key], &value)
	return value
}

func raw(plain any) json.RawMessage {
	data, _ := json.Marshal(plain) // plain data cannot fail
	return data
}
