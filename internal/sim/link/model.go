package link

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// model treats each packet alone, and both directions alike.
type model struct {
	rtt, jitter time.Duration
	loss, dup   float64
}

func parseModel(spec string) (model, error) {
	var m model
	seen := map[string]bool{}
	for part := range strings.SplitSeq(strings.ToLower(spec), ",") {
		key, value, _ := strings.Cut(part, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		var err error
		switch key {
		case "rtt":
			m.rtt, err = parseDelay(value)
		case "jitter":
			m.jitter, err = parseDelay(value)
		case "loss":
			m.loss, err = parseShare(value)
		case "dup":
			m.dup, err = parseShare(value)
		default:
			return m, fmt.Errorf("unknown setting %q; want rtt, jitter, loss or dup", key)
		}
		if err != nil {
			return m, fmt.Errorf("%s %w", key, err)
		}
		if seen[key] {
			return m, fmt.Errorf("%s is given twice", key)
		}
		seen[key] = true
	}
	if m.jitter > m.rtt/2 {
		return m, fmt.Errorf("jitter of %v needs an rtt of at least %v, or a delay would be negative", m.jitter, 2*m.jitter)
	}
	return m, nil
}

func parseDelay(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > maxDelay {
		return 0, fmt.Errorf("is %q, want a duration such as 60ms, up to %v", text, maxDelay)
	}
	return d, nil
}

// parseShare insists on the sign, because 0.1 could mean 0.1% or 10%.
func parseShare(text string) (float64, error) {
	number, signed := strings.CutSuffix(text, "%")
	v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !signed && v != 0 || !(v >= 0 && v <= 100) {
		return 0, fmt.Errorf("is %q, want a percentage from 0%% to 100%%", text)
	}
	return v / 100, nil
}

func (m model) delays(r *rand.Rand, dst []time.Duration) []time.Duration {
	if r.Float64() < m.loss {
		return dst
	}
	dst = append(dst, m.delay(r))
	if r.Float64() < m.dup {
		dst = append(dst, m.delay(r))
	}
	return dst
}

func (m model) delay(r *rand.Rand) time.Duration {
	return m.rtt/2 - m.jitter + time.Duration(r.Int64N(int64(2*m.jitter)+1))
}
